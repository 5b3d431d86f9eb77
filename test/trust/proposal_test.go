package trust_test

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const needsApproval = "needs the approval of 1 member of sre"

// The injector here has alice's key and the broker's position, as after the theft of both.
func TestAStolenKeyAndALyingBrokerRunOnlyWhatWasApproved(t *testing.T) {
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		g.Append(g.NodeFile(node1, "server.cfg"), "collectives = mcollective, other")
		g.StartAll()
		one, two := g.injector(node1), g.injector(node2)
		p := g.propose(g.markCall(node1, "node3.lab"))
		// Nobody has approved this one, which names both nodes.
		wider := g.propose(g.markCall(node1, node2))
		bobs := g.attempt(p, 0, "bob").Proposal.Approvals[0]
		approveWith := func(envelope []byte) func(*attempt) {
			return func(a *attempt) { a.Proposal.Approvals = [][]byte{envelope} }
		}
		approveAs := func(user string) func(*attempt) { return approveWith(g.decide(user, p, protocol.Approve).Encode()) }
		replace := func(data []byte, old, text string) []byte { return bytes.Replace(data, []byte(old), []byte(text), 1) }

		const differs = "not the proposed ones"
		for _, test := range []struct {
			what, want string
			change     func(*attempt)
		}{
			{"no proposal", needsApproval, func(a *attempt) { a.Proposal = nil }},
			{"no approval", needsApproval, func(a *attempt) { a.Proposal.Approvals = nil }},
			{"an outsider's approval", needsApproval, approveAs("dave")},
			{"the proposer's approval", "cannot approve their own", approveAs("alice")},
			{"the proposer's key under another name", "the proposer's own key", approveAs("twin")},
			{"a rejection", `verdict is "reject"`, approveWith(g.decide("bob", p, protocol.Reject).Encode())},
			{"a damaged approval", "an approval does not count", approveWith(bobs[:len(bobs)-1])},
			{"a backdated approval", "bob does not count", approveWith(replace(bobs, `"at":1`, `"at":2`))},
			{"a swapped proposal", "made for another proposal", func(a *attempt) {
				*a = *g.attempt(wider, 0)
				a.Proposal.Approvals = [][]byte{bobs}
			}},
			{"an approval that was rewritten for another proposal", "bob does not count", func(a *attempt) {
				*a = *g.attempt(wider, 0)
				a.Proposal.Approvals = [][]byte{replace(bobs, p.Digest.String(), wider.Digest.String())}
			}},
			{"a longer life", "signature could not be verified", func(a *attempt) {
				a.Proposal.Head = replace(a.Proposal.Head, fmt.Sprint(p.Expires), fmt.Sprint(p.Expires+1))
			}},
			{"a damaged proposal", "cannot be read", func(a *attempt) { a.Proposal.Head = a.Proposal.Head[1:] }},
			{"another command", differs, func(a *attempt) { a.Inputs = agents.Inputs{"command": agents.Text("id")} }},
			{"a private input", differs, func(a *attempt) { a.sensitive = agents.Inputs{"command": agents.Text("id")} }},
			{"a secret", differs, func(a *attempt) { a.Secrets = map[string]string{"env.A": "sdb://a/b"} }},
			{"a file", differs, func(a *attempt) { a.Attachment = &protocol.Attachment{Size: 1} }},
			{"another action", differs, func(a *attempt) { a.Action = "start" }},
			{"another index", differs, func(a *attempt) { a.Proposal.Index = 1 }},
			{"another reason", "reason is not the proposed one", func(a *attempt) { a.Reason = "ticket 8" }},
			{"another collective", "for the collective mcollective", func(a *attempt) { a.Collective = "other" }},
			{"another runner", "only its proposer", func(a *attempt) { a.caller = g.signer("carol") }},
			{"no proof", "does not name this node", func(a *attempt) { a.proofs = protocol.ProposalProofs{} }},
			{"an expired proposal", "it expired", func(a *attempt) {
				*a = *g.attempt(g.sign("alice", time.Now().Add(-time.Hour), g.markCall(node1)), 0, "bob")
			}},
			{"a proposal for later", "in the future", func(a *attempt) {
				*a = *g.attempt(g.sign("alice", time.Now().Add(time.Hour), g.markCall(node1)), 0, "bob")
			}},
			{"a proposal that the broker lacks", "did not confirm", func(a *attempt) {
				*a = *g.attempt(g.sign("alice", time.Now(), g.markCall(node1)), 0, "bob")
			}},
			{"a command that the approver could not see", `hides the input "command"`, func(a *attempt) {
				hidden := g.markCall(node1)
				sensitive := hidden.Inputs
				hidden.Inputs = nil
				salt := pkitest.Must(hidden.SetPrivate(sensitive))
				*a = *g.attempt(g.propose(hidden), 0, "bob")
				a.sensitive, a.salt = sensitive, salt
			}},
		} {
			a := g.attempt(p, 0, "bob")
			test.change(a)
			one.expectRefusal(test.what, a.request(one), test.want)
		}

		good := g.attempt(p, 0, "bob")
		for _, proof := range [][]byte{nil, good.proofs.For(node1)} {
			elsewhere := good.request(two)
			elsewhere.ProposalProof = proof
			two.expectRefusal("another target", elsewhere, "does not name this node")
		}
		retargeted := g.attempt(p, 0, "bob")
		retargeted.Proposal.Nodes, retargeted.proofs = g.attempt(wider, 0).Proposal.Nodes, g.attempt(wider, 0).proofs
		two.expectRefusal("another list of nodes", retargeted.request(two), differs)
		if line := two.lastLine("refusal"); line.Proposal != p.ID() || line.Approvers != nil {
			t.Errorf("the refusal was audited as %+v", line)
		}
		g.mark.Expect()

		// None of that has spent the proposal, and an approval that fails does not void a good one.
		req := g.attempt(p, 0, "twin", "bob").request(one)
		one.expectRun(req)
		want := approvalLine{
			Event: "request", Proposal: p.ID(), CallReason: "ticket 7",
			Approvers: []string{g.id("bob")}, Keys: []string{g.key("bob")},
			Uncounted: []string{"the approval of " + g.id("twin") + " does not count: it was signed with the proposer's own key"},
		}
		if line := one.lastLine("request"); !reflect.DeepEqual(line, want) {
			t.Errorf("the run was audited as %+v, want %+v", line, want)
		}
		one.expectRefusal("a replay", req, "replay")
		two.expectRefusal("a replay to another node", req, "addressed to another node")
		one.expectRefusal("a second run with other approvals", g.attempt(p, 0, "carol").request(one), "it is spent")
		g.mark.Expect(node1)
	})
}

func TestEachCallOfAProposalIsSpentOnceAndForGood(t *testing.T) {
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		g.StartAll()
		c := g.injector(node1)
		slow := g.markCall(node1)
		slow.Inputs = agents.Inputs{"command": agents.Text(strings.TrimPrefix(g.mark.Hold()[3], "command="))}
		p := g.propose(g.markCall(node1), slow)

		dry := g.attempt(p, 0, "bob")
		dry.Mode = protocol.ModeCheck
		c.expectRun(dry.request(c))
		// This one is accepted, and then cannot start.
		locked := g.attempt(p, 0, "bob")
		locked.Locks = []protocol.LockRef{{Name: "deploy", Fence: protocol.NewID()}}
		if _, reason := c.deliver(locked.request(c)); !strings.HasPrefix(reason, "not started") {
			t.Fatalf("a call under a lost lock ended with %q", reason)
		}
		g.mark.Expect()
		c.expectRun(g.attempt(p, 0, "bob").request(c))
		c.expectRefusal("a dry run afterwards", dry.request(c), "it is spent")

		// The daemon dies during the second call.
		second := g.attempt(p, 1, "bob").request(c)
		fleettest.Check(t, c.conn.Publish(protocol.RequestSubject(c.target), second.Encode()))
		g.mark.Await(node1, node1)
		g.Nodes[node1].KillWithSupervisor()
		g.mark.Release()
		g.AwaitOnline(node2)
		g.StartNode(node1)
		g.AwaitOnline(node1, node2)
		fleettest.Eventually(t, "the interrupted call is audited", func() bool {
			entries := c.entries()
			return entries[len(entries)-1].Event == "result"
		})
		c = g.injector(node1)
		for index := range p.Body.Calls {
			c.expectRefusal("a run after a crash", g.attempt(p, index, "bob").request(c), "it is spent")
		}
		g.mark.Expect(node1, node1)
	})
}

func TestAnEndedProposalRunsNothing(t *testing.T) {
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		g.StartAll()
		c := g.injector(node1)
		for user, verdict := range map[string]protocol.Verdict{"alice": protocol.Withdraw, "carol": protocol.Reject} {
			p := g.propose(g.markCall(node1))
			g.tell(user, protocol.OpProposalDecide, g.decide(user, p, verdict).Encode())
			c.expectRefusal("an ended proposal", g.attempt(p, 0, "bob").request(c), verdict.Past()+" by "+g.id(user))
		}
		g.mark.Expect()
	})
}

func TestOnlyAnApproversRejectionStopsARun(t *testing.T) {
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		g.setGroup(node1, g.id("bob"), "key="+g.key("carol"))
		g.setGroup(node2, g.id("bob"))
		g.StartAll()
		one, two := g.injector(node1), g.injector(node2)
		p := g.propose(g.markCall(node1, node2))
		g.as("bob", "approvals", "approve", p.ID(), "--yes").Expect(0)
		g.as("dave", "approvals", "approve", p.ID(), "--yes").Expect(0)
		g.as("dave", "approvals", "show", p.ID()).Expect(0, "open, 2 approvals")
		g.as("dave", "approvals", "show", p.ID(), "--json").Expect(0, g.key("bob"))
		g.as("dave", "approvals", "reject", p.ID()).Expect(0, "only the nodes where your approval would count")
		forged := bytes.Replace(g.decide("bob", p, protocol.Reject).Encode(), []byte(`"at":1`), []byte(`"at":2`), 1)
		g.tell("twin", protocol.OpProposalDecide, forged)
		dry := g.attempt(p, 0, "bob")
		dry.Mode = protocol.ModeCheck
		one.expectRun(dry.request(one))

		// carol is an approver on node1 only.
		g.as("carol", "approvals", "reject", p.ID()).Expect(0)
		if g.scheme == "x509" {
			// Her rejection outlasts her certificate.
			link := dial(t, load(config.Client, g.UserConfig("carol")), claim(protocol.KindCaller, "carol"))
			defer link.Close()
			end := g.certify("carol", 3*time.Second)
			_, err := bus.Ask(t.Context(), link, protocol.OpProposalDecide, g.decide("carol", p, protocol.Reject).Encode())
			fleettest.Check(t, err)
			fleettest.Eventually(t, "carol's certificate has expired", func() bool { return time.Now().After(end) })
		}
		one.expectRefusal("a rejected proposal", g.attempt(p, 0, "bob").request(one), "rejected by "+g.id("carol"))
		two.expectRun(g.attempt(p, 0, "bob").request(two))
		g.mark.Expect(node2)
	})
}

func TestARevokedOrExpiredKeyNeitherProposesNorApproves(t *testing.T) {
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		g.StartAll()
		c := g.injector(node1)
		p := g.propose(g.markCall(node1))
		// The node has verified bob's approval once before it is revoked.
		bobs := g.attempt(p, 0, "bob")
		bobs.Mode = protocol.ModeCheck
		c.expectRun(bobs.request(c))
		bobs.Mode = protocol.ModeRun

		// dave proposes with one key, and runs the proposal with its replacement.
		daves := g.attempt(g.sign("dave", time.Now(), g.markCall(node1)), 0, "carol")
		g.revoke("bob", node1)
		c.expectRefusal("a revoked approver", bobs.request(c), "revoked")
		g.replaceKey("dave")
		daves.caller = g.signer("dave")
		fleettest.Eventually(t, "the node refuses a proposal from a revoked key", func() bool {
			_, reason := c.deliver(daves.request(c))
			return strings.Contains(reason, "its signature could not be verified") && strings.Contains(reason, "revoked")
		})

		if g.scheme == "x509" {
			end := g.certify("carol", time.Second)
			fleettest.Eventually(t, "carol's certificate has expired", func() bool { return time.Now().After(end) })
		} else {
			file := g.credential("carol.ssh.pub")
			pkitest.Write(t, file, `expiry-time="20200101" `+fleettest.Read(t, file))
		}
		c.expectRefusal("an expired approver", g.attempt(p, 0, "carol").request(c), "expir")
		g.mark.Expect()
	})
}

func TestAGroupOfKeysAdmitsNoInventedApprover(t *testing.T) {
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		bobsKey := g.key("bob")
		g.setGroup(node1, "key="+bobsKey)
		g.StartAll()
		g.as("bob", "doctor").Expect(0, "key="+bobsKey)
		c := g.injector(node1)
		p := g.propose(g.markCall(node1))
		genuine := g.attempt(p, 0, "bob")

		// Whoever controls the callers' names gives bob's to dave's key.
		if g.scheme == "x509" {
			g.copyCredential("dave.key", "bob.key")
			g.certify("bob", time.Hour)
		} else {
			g.copyCredential("dave.ssh", "bob.ssh")
			both := fleettest.Read(t, g.credential("dave.ssh.pub")) + fleettest.Read(t, g.credential("bob.ssh.pub"))
			pkitest.Write(t, g.credential("bob.ssh.pub"), both)
		}
		c.expectRefusal("an invented approver", g.attempt(p, 0, "bob").request(c), needsApproval)
		if line := c.lastLine("refusal"); !reflect.DeepEqual(line.Keys, []string{g.key("dave")}) {
			t.Errorf("the invented approval should verify, and was audited as %+v", line)
		}
		c.expectRun(genuine.request(c))
		g.mark.Expect(node1)
	})
}

func TestANodeThatLearnsKeysAcceptsNoApproval(t *testing.T) {
	t.Parallel()
	g := newGovernedFleet(t, "sshkey")
	learned := g.NodeFile(node1, "learned")
	g.Append(g.NodeFile(node1, "server.cfg"), "plugin.sshkey.server.authorized_keys =",
		"plugin.sshkey.server.publickey_dir = "+learned, "plugin.sshkey.server.learn_public_keys = true")
	for _, user := range []string{"alice", "bob"} {
		g.Append(g.UserConfig(user), "plugin.sshkey.client.send_key = true")
	}
	g.StartAll()
	c := g.injector(node1)
	a := g.attempt(g.propose(g.markCall(node1)), 0, "bob")
	c.expectRefusal("an approval by a new name", a.request(c), "learn_public_keys")
	if _, err := os.Stat(learned + "/bob_pub.pem"); err == nil {
		t.Error("the node learned a key from an approval")
	}
	g.as("bob", "ping", "-I", node1).Expect(0)
	c = g.injector(node1)
	c.expectRefusal("an approval by a learned name", a.request(c), "learn_public_keys")
	g.mark.Expect()
}

func TestASharedKeyApprovesNothing(t *testing.T) {
	t.Parallel()
	g := newGovernedFleet(t, "psk")
	g.StartAll()
	c := g.injector(node1)
	a := g.attempt(g.sign("alice", time.Now(), g.markCall(node1)), 0, "bob")
	c.expectRefusal("an approval under psk", a.request(c), "accepts no approvals")
	g.mark.Expect()
}

func TestAStoredRequestIsJudgedWhenItFinallyRuns(t *testing.T) {
	forEachScheme(t, func(t *testing.T, g *governedFleet) {
		g.StartAll()
		g.Nodes[node2].Stop()
		g.AwaitOnline(node1)
		alice, wants := g.Client(), map[string]string{}
		// queue runs a proposal detached on node1, and queues it for node2.
		queue := func(approver, want string) *protocol.Proposal {
			p := g.propose(g.markCall(node1, node2))
			g.tell(approver, protocol.OpProposalDecide, g.decide(approver, p, protocol.Approve).Encode())
			run := pkitest.Must(pkitest.Must(alice.Proposal(t.Context(), p.ID())).PlanRun(t.Context()))
			run.Request.Detach, run.Request.Queue = true, time.Hour
			wants[pkitest.Must(alice.Call(t.Context(), run.Request, client.Observer{})).ID] = want
			return p
		}
		queue("bob", "revoked")
		withdrawn := queue("carol", "withdrawn by")
		queue("carol", "")
		g.mark.Await(node1, node1, node1)
		g.revoke("bob")
		g.tell("alice", protocol.OpProposalDecide, g.decide("alice", withdrawn, protocol.Withdraw).Encode())

		g.StartNode(node2)
		for job, want := range wants {
			var result client.Result
			fleettest.Eventually(t, "the job has node2's result", func() bool {
				result = g.MCO("jobs", "show", job, "--json").Entries()[node2]
				return result.Outcome == client.OK || result.Outcome == client.Denied
			})
			if (result.Outcome == client.OK) != (want == "") || !strings.Contains(result.Message, want) {
				t.Errorf("node2 is %s (%s), want %q", result.Outcome, result.Message, want)
			}
		}
		g.mark.Expect(node1, node1, node1, node2)
	})
}
