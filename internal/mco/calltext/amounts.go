package calltext

import (
	"fmt"
	"strings"
)

// Count returns "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// SomeOf lists up to most names. Of a longer list, it gives the first few and counts the rest.
func SomeOf(names []string, few, most int) string {
	if len(names) <= most {
		return strings.Join(names, " ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], " "), len(names)-few)
}
