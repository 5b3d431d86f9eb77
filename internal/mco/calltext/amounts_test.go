package calltext

import (
	"strings"
	"testing"
)

func TestSomeOfCutsOnlyListsLongerThanMost(t *testing.T) {
	for names, want := range map[string]string{"": "", "a b": "a b", "a b c": "a b c", "a b c d": "a b and 2 more"} {
		if got := SomeOf(strings.Fields(names), 2, 3); got != want {
			t.Errorf("SomeOf(%q) = %q, want %q", names, got, want)
		}
	}
}
