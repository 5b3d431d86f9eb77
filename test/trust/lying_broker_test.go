package trust_test

import (
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

// lies makes a broker that answers for every proposal with the newest one, gives that the decisions
// of the oldest, and tells nodes that every proposal stands.
func lies() []fleettest.Patch {
	return []fleettest.Patch{{
		File: "broker/internal/proposals/read.go",
		Old:  "return s.load(ctx, q.ID)",
		New: `all, _ := s.index.current(ctx)
			newest := all[len(all)-1].id
			stored, err := s.load(ctx, newest)
			if q.ID == newest {
				oldest, _ := s.load(ctx, all[0].id)
				stored.Decisions = oldest.Decisions
			}
			return stored, err`,
	}, {
		File: "broker/internal/proposals/status.go",
		Old:  "return read.status, read.err",
		New:  "return protocol.ProposalStatus{}, nil",
	}}
}

func TestABrokerThatLiesAboutProposals(t *testing.T) {
	dishonest := fleettest.BuildPatched(t, lies(), "mcod")
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		honest := g.Bin
		g.Bin = dishonest
		g.StartBroker()
		g.Bin = honest
		g.StartNode(node1)
		g.StartNode(node2)
		g.AwaitOnline(node1, node2)
		alice := g.Client()
		approved := g.propose(g.markCall(node1))
		g.tell("bob", protocol.OpProposalDecide, g.decide("bob", approved, protocol.Approve).Encode())
		read := pkitest.Must(alice.Proposal(t.Context(), approved.ID()))
		run := pkitest.Must(read.PlanRun(t.Context()))

		// A client shows, approves and runs neither another proposal nor another's approvals.
		wider := g.propose(g.markCall(node1, node2))
		for id, want := range map[string]string{approved.ID(): "sent another one", wider.ID(): "for another proposal"} {
			if _, err := alice.Proposal(t.Context(), id); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		// The broker's word that a proposal stands does not replace an approval.
		c := g.injector(node2)
		c.expectRefusal("a proposal without approvals", g.attempt(wider, 0).request(c), needsApproval)
		g.mark.Expect()

		// It can withhold a withdrawal. That lets the proposer run what was approved, and only once.
		fleettest.Check(t, read.Withdraw(t.Context(), ""))
		c = g.injector(node1)
		c.expectRun(g.attempt(approved, 0, "bob").request(c))
		run.Request.DryRun = true
		again := pkitest.Must(alice.Call(t.Context(), run.Request, client.Observer{}))
		if len(again.NotOK) != 1 || !again.NotOK[0].Spent {
			t.Errorf("a second run gave %+v", again)
		}
		g.mark.Expect(node1)
	})
}
