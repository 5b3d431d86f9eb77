package playbook

import (
	"fmt"
	"testing"
)

func TestLostNodesNeverGoBeforeTheCanaries(t *testing.T) {
	lost := []string{"x", "y"}
	for _, c := range []struct {
		batches  [][]string
		canaries int
		want     string
	}{
		{[][]string{{"a"}, {"b"}}, 0, "[[x y] [a] [b]]"},
		{[][]string{{"a"}, {"b"}, {"c"}}, 2, "[[a] [b] [x y] [c]]"},
		{[][]string{{"a"}}, 2, "[[a] [x] [y]]"},
		{nil, 1, "[[x] [y]]"},
		{nil, 5, "[[x y]]"},
	} {
		got := fmt.Sprint(insertLost(c.batches, lost, c.canaries))
		if got != c.want {
			t.Errorf("%v with %d canaries: got %s, want %s", c.batches, c.canaries, got, c.want)
		}
	}
}
