package ruby

import (
	"maps"
	"strings"

	"example.org/muster/internal/config"
)

// Interpreter returns the Ruby that runs a site's code.
func Interpreter(cfg *config.Config) string { return findRuby(cfg) }

// PluginSettings returns the plugin.* settings that a site's scripts may read. They are those of an
// agent, without the switches that activate agents.
func PluginSettings(cfg *config.Config) map[string]string {
	settings := NewJob(cfg, "", "").PluginConf
	maps.DeleteFunc(settings, func(key, _ string) bool { return strings.HasSuffix(key, ".activate_agent") })
	return settings
}
