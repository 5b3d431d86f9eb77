package ruby

import (
	"maps"
	"slices"
	"strings"

	"example.org/muster/internal/config"
)

// Interpreter returns the Ruby that runs a site's code.
func Interpreter(cfg *config.Config) string { return findRuby(cfg) }

// PluginSettings returns the plugin.* settings that a site's Ruby code may read. They are all but
// those that hold the fleet's credentials.
func PluginSettings(cfg *config.Config) map[string]string {
	settings := cfg.Sub("plugin")
	maps.DeleteFunc(settings, func(key, _ string) bool {
		plugin, _, _ := strings.Cut(key, ".")
		return slices.Contains([]string{"psk", "nats", "activemq", "rabbitmq", "redis", "sshkey", "aes", "sdb"}, plugin)
	})
	return settings
}
