package caller

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

func TestOnlyAnApprovalOfTheCallIsVerified(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, now := newSite(t), protocol.At(time.Now())
		propose := func() *protocol.Proposal {
			head := protocol.ProposalHead{
				Collective: "mcollective", Reason: "why", Created: now, Expires: protocol.At(time.Now().Add(time.Hour)),
			}
			calls := []protocol.ProposedCall{{Agent: "rpcutil", Action: "ping", Nodes: []string{"web"}}}
			return pkitest.Must(protocol.SignProposal(t.Context(), s.alice(), head, protocol.ProposalBody{Calls: calls}))
		}
		approve := func(issuer site, name string, p *protocol.Proposal) *protocol.SignedDecision {
			signer := issuer.provider(issuer.callers.Issue(t, pki.Caller, name, pki.NewKey()), "")
			d := protocol.Decision{Proposal: p.Digest, Verdict: protocol.Approve, At: now}
			return pkitest.Must(protocol.SignDecision(t.Context(), signer, d))
		}
		p := propose()
		approved := pkitest.Must(p.Approved(0, []*protocol.SignedDecision{
			approve(s, "bob", p), approve(newSite(t), "forged", p), approve(s, "other", propose()),
		}))
		call := &protocol.Call{
			Caller: "cert=alice", Collective: p.Collective, Agent: "rpcutil", Action: "ping", Reason: p.Reason,
			Proposal: &approved.Ref,
		}

		time.Sleep(48 * time.Hour) // Every certificate expires.
		callers := validSince(now, pkitest.Must[security.Verifier](trust.Callers(s.alice())))
		if got := unverifiedApprovers(call, callers); !slices.Equal(got, []string{"cert=forged", "cert=other"}) {
			t.Errorf("the unverified approvers are %q", got)
		}
		call.Action = "inventory"
		if got := unverifiedApprovers(call, callers); !slices.Contains(got, "cert=bob") {
			t.Errorf("for a call that was not proposed, the unverified approvers are %q", got)
		}
	})
}
