package fleet

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestOnlyTheUserOutdatesWhatNodesAnswered(t *testing.T) {
	start := time.Now()
	for _, c := range []struct {
		name          string
		now           stamp
		roster, asked bool
	}{
		{"no change", stamp{at: start.Add(time.Second)}, true, true},
		{"a node joined", stamp{at: start, changes: 1}, false, true},
		{"a day passed", stamp{at: start.Add(24 * time.Hour)}, false, true},
		{"the user asked again", stamp{at: start, rounds: 1}, false, false},
	} {
		roster, asked := stamp{at: start}.holds(c.now), stamp{at: start, asked: true}.holds(c.now)
		if roster != c.roster || asked != c.asked {
			t.Errorf("%s: the roster's answer holds: %v; the nodes' answer holds: %v", c.name, roster, asked)
		}
	}
}

func TestSelectionsKeepThoseInUse(t *testing.T) {
	s := NewSelections()
	used, unused := s.Add([]string{"b", "a", "b"}), s.Add([]string{"c"})
	for i := range maxSelections {
		s.Add([]string{strconv.Itoa(i)})
		if nodes, err := s.Nodes(used); !slices.Equal(nodes, []string{"a", "b"}) {
			t.Fatalf("after %d more, the selection is %q: %v", i, nodes, err)
		}
	}
	if nodes, err := s.Nodes(unused); !errors.Is(err, ErrNoSelection) {
		t.Errorf("the oldest selection is still %q", nodes)
	}
}
