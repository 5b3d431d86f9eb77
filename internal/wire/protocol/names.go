package protocol

import (
	"strings"

	"example.org/muster/internal/base/taskname"
)

const maxName = 255

// ValidName reports whether s can be an identity, a collective, an agent, an
// action, a lock or a name on the broker: letters, digits and _ . - only, and
// not dots alone.
func ValidName(s string) bool {
	for _, c := range []byte(s) {
		if !wordChar(c) && c != '.' && c != '-' {
			return false
		}
	}
	return len(s) <= maxName && strings.Trim(s, ".") != ""
}

// ValidAction reports whether s can be an action of an agent: a valid name, or that of a task.
func ValidAction(agent, s string) bool {
	return ValidName(s) || taskname.Is(agent, s) && len(s) <= maxName
}

// ValidCaller reports whether s is a caller id: "kind=name".
func ValidCaller(s string) bool {
	kind, name, _ := strings.Cut(s, "=")
	return ValidName(kind) && !strings.ContainsAny(kind, ".-") && ValidName(name)
}

func wordChar(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// Token turns a valid name into one token of a subject.
func Token(name string) string { return strings.ReplaceAll(name, ".", "~") }

// Name undoes Token. The result is still to be checked with ValidName.
func Name(token string) string { return strings.ReplaceAll(token, "~", ".") }
