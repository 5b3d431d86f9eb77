// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxLength limits the work that one mistyped name can cause.
const maxLength = 256

// Nearest returns the known name closest to typed, or "" if none is close.
func Nearest(typed string, known []string) string {
	if len(typed) > maxLength {
		return ""
	}
	best, least := "", max(2, len(typed)/3)+1
	for _, name := range known {
		d := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name))
		if d < least || d == least && name < best {
			best, least = name, d
		}
	}
	return best
}

// Hint returns `; did you mean "NAME"?` to end a message with, or "".
func Hint(typed string, known []string) string {
	if name := Nearest(typed, known); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return ""
}
