package client

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/wire/protocol"
)

// entries reads a node for each word: its name, then its group or "-" for down.
func entries(words string) (list []protocol.Entry) {
	for word := range strings.FieldsSeq(words) {
		e := protocol.Entry{Identity: word[:1]}
		if word[1] != '-' {
			e.Instance, e.Group = "up", int(word[1]-'0')
		}
		list = append(list, e)
	}
	return list
}

func TestBatches(t *testing.T) {
	for _, c := range []struct {
		nodes   string
		rollout Rollout
		want    string
	}{
		{"a0 b0 c0", Rollout{}, "[[a b c]]"},
		{"a0 b0 c0", Rollout{Batch: Count(0)}, "[[a b c]]"},
		{"a0 b0 c0 d0 e0", Rollout{Batch: Percent(25)}, "[[a b] [c d] [e]]"},
		{"a0 b0 c0 d0", Rollout{Canary: 1, Batch: Count(2)}, "[[a] [b c] [d]]"},
		{"a0 b0 c0 d0", Rollout{Canary: 3, Batch: Count(2)}, "[[a b] [c] [d]]"},
		{"a1 b0 c1 d0 e1", Rollout{Batch: Count(2)}, "[[b d] [a c] [e]]"},
		{"a1 b0 c1", Rollout{Canary: 2}, "[[b] [a] [c]]"},
		{"", Rollout{Batch: Percent(50)}, "[]"},
	} {
		if got := fmt.Sprint(batches(entries(c.nodes), c.rollout)); got != c.want {
			t.Errorf("%s with %+v: %s, want %s", c.nodes, c.rollout, got, c.want)
		}
	}
}

func TestLimitPrefersConnectedNodes(t *testing.T) {
	const fleet = "a- b0 c0 d- e0 f0 g0"
	if got := limit(entries(fleet), 2, nil); !slices.Equal(got, entries("b0 c0")) {
		t.Errorf("got %v", got)
	}
	if got := limit(entries(fleet), 6, nil); !slices.Equal(got, entries("a- b0 c0 e0 f0 g0")) {
		t.Errorf("got %v", got)
	}
	picks := map[string]bool{}
	for seed := range uint64(20) {
		pick := func() []protocol.Entry { return limit(entries(fleet), 2, rand.New(rand.NewPCG(seed, 0))) }
		if got := pick(); !slices.Equal(got, pick()) || got[0].Instance == "" || got[1].Instance == "" {
			t.Errorf("seed %d picks %v", seed, got)
		}
		picks[fmt.Sprint(pick())] = true
	}
	if len(picks) < 2 {
		t.Error("the seed changes nothing")
	}
}
