package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// KeyHint is [Hint] for configuration keys. For a key of one plugin, such as
// plugin.stomp.host, it never suggests a key of another.
func KeyHint(typed string, known []string) string {
	if len(typed) > maxLength {
		return ""
	}
	plugin, setting, isPlugins := splitPluginKey(typed)
	if !isPlugins {
		return Hint(typed, known)
	}
	// The settings are compared alone, since a long prefix in common would make any two look alike.
	var candidates []string
	for _, key := range known {
		otherPlugin, otherSetting, ok := splitPluginKey(key)
		isNear := setting == otherSetting || Nearest(setting, []string{otherSetting}) != ""
		if ok && isSameWord(plugin, otherPlugin) && isNear {
			candidates = append(candidates, key)
		}
	}
	return Hint(typed, candidates)
}

// splitPluginKey splits plugin.NAME.SETTING, or plugin.NAME_SETTING as the ssl provider writes it.
func splitPluginKey(key string) (plugin, setting string, ok bool) {
	first, rest, _ := strings.Cut(strings.ToLower(key), ".")
	if !isSameWord(first, "plugin") {
		return "", "", false
	}
	at := strings.IndexAny(rest, "._")
	if at < 0 {
		return rest, "", true
	}
	return rest[:at], rest[at+1:], true
}

// isSameWord allows one slip in every four letters, or two letters that are swapped.
func isSameWord(typed, word string) bool {
	distance := levenshtein.ComputeDistance(typed, word)
	sorted := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	return distance <= len(word)/4 || distance == 2 && slices.Equal(sorted(typed), sorted(word))
}
