package ruby

import (
	"maps"
	"slices"
	"strings"

	"example.org/muster/internal/config"
)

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
