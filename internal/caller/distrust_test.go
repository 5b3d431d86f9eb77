package caller

import (
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

func TestAJobsRecordIsNotEnoughToDeliverIt(t *testing.T) {
	var targets []protocol.Target
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		targets = append(targets, node(name))
		tree := saltedTree(targets)
		d := &protocol.Dispatch{Targets: tree.Root()}
		for i, target := range targets {
			if !(protocol.Request{Proof: tree.Proof(i)}).Addresses(d, target) {
				t.Errorf("the proof that is sent to %s fails", target.Identity)
			}
			for _, guess := range []protocol.Tree{protocol.NewTree(targets), saltedTree(targets)} {
				if (protocol.Request{Proof: guess.Proof(i)}).Addresses(d, target) {
					t.Errorf("whoever knows the %d targets can make %s's proof", len(targets), target.Identity)
				}
			}
		}
	}
}

func TestDeepRepliesFail(t *testing.T) {
	nest := func(depth int, inner string) string {
		return `{"a":` + strings.Repeat("[", depth) + inner + strings.Repeat("]", depth) + "}"
	}
	for name, c := range map[string]struct {
		data string
		want protocol.Outcome
	}{
		"at the limit":     {nest(999, "1"), protocol.OK},
		"past it":          {nest(1000, "1"), protocol.Failed},
		"brackets in text": {nest(1, `"\"`+strings.Repeat("[", 5000)+`"`), protocol.OK},
		"deep and wide":    {nest(900, strings.Repeat("[],", 80_000)+"1"), protocol.Failed},
		"wide":             {nest(1, strings.Repeat("[],", 80_000)+"1"), protocol.OK},
	} {
		b := newBench(t, "a")
		f := b.final("a", `{"outcome":"ok"}`)
		f.Data = []byte(c.data)
		b.enqueue("a", b.seal("a", f))
		if got := b.outcome("a"); got.Outcome != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.Outcome, got.Message, c.want)
		}
	}
}

func TestANodeDescribesAnAgentOnce(t *testing.T) {
	d := discovery{matches: &transport.Matches{}, groups: map[string]int{}, schemas: map[string]bool{}}
	d.query.Agent = "matchCall"
	d.add(&transport.TargetResult{
		Identity: "a", Outcome: protocol.OK, Data: []byte(`{"schemas":[{"n":1},{"n":2},{"n":3}]}`),
	})
	if got := d.matches.Schemas; len(got) != 1 || !slices.Equal(got[0], []byte(`{"n":1}`)) {
		t.Errorf("got %s", got)
	}
}
