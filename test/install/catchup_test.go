package install_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

func pushedBy(users string, fs files) files {
	return fs.with("policies/bundle.policy", "allow\t"+users+"\t*\t*\t*\n")
}

// expectAfterRestart restarts the node, which catches up before it registers.
func (f *fleet) expectAfterRestart(name, behind string) {
	f.t.Helper()
	f.restart()
	f.expectInForce(name)
	if got := f.status().Behind; !strings.Contains(got, behind) || behind == "" && got != "" {
		f.t.Fatalf("the node is behind because %q, want %q", got, behind)
	}
}

func catchingUp(f *fleet) {
	f.StartBroker()
	one := f.release(f.sign("alice", 1, pushedBy("@alice @bob", version("one"))))
	two := f.release(f.sign("bob", 2, pushedBy("@alice @bob @carol", version("two"))))
	three := f.release(f.sign("carol", 3, pushedBy("@alice @carol", version("three"))))
	f.offer(two, three)
	f.expectAfterRestart("", "cannot take bundle 3")
	f.expectAudited(`"event":"refusal"`, `"via":"catch-up"`, `"caller":"@carol"`)
	f.offer(one, two, three)
	f.expectAfterRestart("three", "")
	f.expectAudited(`"event":"request"`, `"via":"catch-up"`, `"caller":"@bob"`, `"serial":2`)

	// The node misses its confirmation, and the push succeeds on the rest of the fleet.
	four := f.sign("alice", 4, version("four"))
	f.expect(f.install(four), client.OK)
	f.expectAfterRestart("three", "the daemon stopped before it was confirmed")
	f.offer(f.release(four))
	f.expectAfterRestart("four", "")

	f.offer(f.release(f.sign("alice", 5, version("five"), forStaging)))
	f.expectAfterRestart("four", "")
	f.write(f.NodeFile(f.node, "facts.yaml"), "environment: staging\n")
	fleettest.Eventually(f.t, "new facts bring the bundle for them", func() bool { return f.status().Serial == 5 })
}

func lyingBroker(f *fleet) {
	f.StartAll()
	old, current := f.sign("alice", 1, version("old")), f.sign("alice", 2, pushedBy("@alice @carol", version("current")))
	f.push(old)
	f.push(current)

	canary := f.sign("alice", 3, version("canary"))
	staging := f.release(f.sign("alice", 3, version("staging"), forStaging))
	widened := staging
	widened.Header.Payload = bytes.Replace(staging.Header.Payload, []byte("=staging"), []byte("=production"), 1)
	elsewhere := f.sign("alice", 3, version("elsewhere"), func(h *protocol.BundleHeader) { h.Collective = "other" })
	byAnother := canary
	byAnother.user = "carol"
	swapped := f.sign("alice", 3, version("swapped"))
	path := filepath.Join(f.folder, swapped.Digest.String())
	f.write(path, strings.ReplaceAll(fleettest.Read(f.t, path), "swapped", "SWAPPED"))
	for _, lie := range []struct {
		bundle protocol.CurrentBundle
		behind string
	}{
		{f.release(old), ""},
		{staging, ""},
		{f.release(elsewhere), ""},
		{widened, "signature could not be verified"},
		{protocol.CurrentBundle{Header: canary.signed}, "has not released it"},
		{protocol.CurrentBundle{Header: canary.signed, Release: canary.signed}, "has not released it"},
		{protocol.CurrentBundle{Header: canary.signed, Release: staging.Release}, "is for another bundle"},
		{f.release(byAnother), "has not released it"},
		{f.release(f.sign("bob", 3, pushedBy("@alice @bob", version("stranger")))), "bundle.policy"},
		{f.release(swapped), "not the one that was signed"},
		{f.release(f.sign("alice", 3, pushedBy("@bob", version("locked")))), "lock out"},
	} {
		f.offer(lie.bundle)
		f.expectAfterRestart("current", lie.behind)
	}

	byCarol := f.release(f.sign("carol", 3, pushedBy("@alice @carol", version("revoked"))))
	f.offer()
	if f.kind == "cert=" {
		f.MCO("cert", "revoke", "carol", "--yes").Expect(0)
	} else {
		keys := pkitest.Must(filepath.Glob(filepath.Join(f.Dir, "credentials", "*", "carol*.pub")))
		for _, key := range keys {
			fleettest.Check(f.t, os.Remove(key))
		}
	}
	f.Nodes[f.node].Stop()
	f.offer(byCarol)
	f.expectAfterRestart("current", "signature could not be verified")
}

// approved returns the proposal of a push for another node, as the broker could pass it on.
func (f *fleet) approved(p push, approvers ...string) *protocol.ProposalRef {
	now := time.Now()
	head := protocol.ProposalHead{
		Collective: p.Collective, Reason: "a test", Created: protocol.At(now), Expires: protocol.At(now.Add(time.Hour)),
	}
	call := protocol.ProposedCall{
		Agent: bundle.Agent, Action: bundle.Install, Inputs: bundle.InstallInputs(p.signed), Nodes: []string{"another"},
	}
	body := protocol.ProposalBody{Calls: []protocol.ProposedCall{call}}
	proposal := pkitest.Must(protocol.SignProposal(f.t.Context(), f.signer(p.user), head, body))
	var decisions []*protocol.SignedDecision
	for _, user := range approvers {
		decision := protocol.Decision{Proposal: proposal.Digest, Verdict: protocol.Approve, At: protocol.At(now)}
		decisions = append(decisions, pkitest.Must(protocol.SignDecision(f.t.Context(), f.signer(user), decision)))
	}
	return &pkitest.Must(proposal.Approved(0, decisions)).Ref
}

func approvals(f *fleet) {
	guarded := func(name string) files {
		return version(name).with("policies/groups", "sre @alice @bob\n").
			with("policies/bundle.policy", "allow\t@alice\tstatus\t*\t*\nallow with 1 of sre and reason\t@alice @carol\t*\t*\t*\n")
	}
	f.StartAll()
	f.push(f.sign("alice", 1, guarded("one")))

	ctx, two := f.t.Context(), f.sign("alice", 2, guarded("two"))
	f.expect(f.install(two), client.Denied, "needs")
	request := f.request(bundle.Agent, bundle.Install, bundle.InstallInputs(two.signed))
	request.Reason = "a test"
	id := pkitest.Must(f.as("alice").Propose(ctx, request, client.ProposeOptions{})).ID
	fleettest.Check(f.t, pkitest.Must(f.as("bob").Proposal(ctx, id)).Approve(ctx, ""))
	observer := client.Observer{Result: func(r client.Result) { f.expect(r, client.OK) }}
	pkitest.Must(pkitest.Must(f.as("alice").Proposal(ctx, id)).Run(ctx, observer))
	f.expect(f.call("carol", bundle.Agent, bundle.Confirm, bundle.ConfirmInputs(two.BundleID)), client.Denied, "needs")
	f.expect(f.confirm(two), client.OK)
	f.expectInForce("two")

	three := f.sign("alice", 3, guarded("three"))
	forOthers := f.sign("alice", 3, guarded("three"), forStaging)
	released := f.release(three)
	for _, lie := range []struct {
		proposal *protocol.ProposalRef
		behind   string
	}{
		{nil, "needs a reason and the approval"},
		{f.approved(three, "alice"), "cannot approve their own"},
		{f.approved(three, "carol"), "needs the approval"},
		{f.approved(forOthers, "bob"), "not the proposed ones"},
	} {
		released.Proposal = lie.proposal
		f.offer(released)
		f.expectAfterRestart("two", lie.behind)
	}
	released.Proposal = f.approved(three, "bob")
	f.offer(released)
	f.expectAfterRestart("three", "")
	f.expectAudited(`"via":"catch-up"`, `"approvers":["@bob"]`, `"call_reason":"a test"`)
}
