package puppet

import (
	"cmp"
	"strings"

	"example.org/muster/internal/config"
)

// settings are the node's plugin.puppet.* keys, which it has already validated.
type settings map[string]string

func (s settings) enabled(key string) bool {
	on, _ := config.ParseBool(cmp.Or(s[key], "false"))
	return on
}

// list returns nil for a key that is unset or empty. Keys match in any letter
// case, since a restriction on "File" must hold for "file".
func (s settings) list(key string) []string {
	var items []string
	for name, value := range s {
		if !strings.EqualFold(name, key) {
			continue
		}
		for item := range strings.SplitSeq(value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}
