// Package export describes an inventory to other programs: to Ansible with [Ansible], and to
// Prometheus with [Prometheus]. Encode either result as JSON.
package export

import "strings"

// identifier returns text with an underscore in place of every character but ASCII letters and
// digits, and before a leading digit. Ansible's groups and Prometheus's labels both need such names.
func identifier(text string) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, text)
	if strings.IndexAny(name, "0123456789") == 0 {
		return "_" + name
	}
	return name
}
