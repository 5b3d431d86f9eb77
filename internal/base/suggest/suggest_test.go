package suggest

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"get_facts", "get_fact", "ping"}
	for typed, want := range map[string]string{
		"pnig": "ping", "GET_FACT": "get_fact", "getfacts": "get_facts", "inventory": "",
	} {
		if got := Nearest(typed, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", typed, got, want)
		}
	}
}
