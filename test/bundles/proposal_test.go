//go:build unix

package bundles_test

import (
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// newGuardedTeam returns a team with two running nodes, on which bob's pushes need carol's approval.
// Its folder has a change that is yet to be pushed.
func newGuardedTeam(t *testing.T, security string) *team {
	m := newTeam(t, security, "3")
	m.write("policies/groups", []byte("sre "+m.id("carol")+"\n"))
	m.write("policies/bundle.policy", []byte("policy default deny\n"+
		"allow\t"+m.id("alice")+"\t*\t*\n"+
		"allow\tsre\tget\t*\n"+
		"allow with 1 of sre\t"+m.id("bob")+"\tinstall confirm\t*\n"))
	m.start(node1, node2)
	m.push("alice", "--all").Expect(0)
	m.write("policies/rpcutil.policy", m.allowing("alice", "bob"))
	return m
}

// proposeWithoutNode2 stops node2, and proposes a push that is signed for all nodes and names only node1.
func (m *team) proposeWithoutNode2() (id string) {
	m.Nodes[node2].Stop()
	m.AwaitOnline(node1)
	return strings.TrimSpace(m.push("bob", "--all", "--online", "--propose", "--reason", "One node").Expect(0).Stdout)
}

// approvedWithoutNode2 has carol approve such a push, and returns it as bob's client reads it.
func (m *team) approvedWithoutNode2() (id string, proposal *client.Proposal) {
	id = m.proposeWithoutNode2()
	m.as("carol", "approvals", "approve", id, "--yes").Expect(0)
	m.User = "bob"
	proposal, err := m.Client().Proposal(m.t.Context(), id)
	fleettest.Check(m.t, err)
	return id, proposal
}

func TestAnApproverSeesEveryNodeThatWouldTakeTheBundle(t *testing.T) {
	t.Parallel()
	m := newGuardedTeam(t, "x509")
	id := m.proposeWithoutNode2()
	m.as("carol", "bundle", "diff", "--proposal", id).Expect(0, node1, node2)
	m.as("carol", "approvals", "show", id).Expect(0, "1 node", m.shown("Also for"), "EVERY OTHER NODE")
}

func TestAPushIsListedByItsSerialAndDigest(t *testing.T) {
	t.Parallel()
	m := newGuardedTeam(t, "x509")
	listed := m.as("alice", "jobs", "list", "--action", "bundle.install").Expect(0, "serial 1, sha256 ").Stdout
	if strings.Contains(listed, "header=") || strings.Contains(listed, "signature=") {
		t.Errorf("the listing has the push's raw inputs:\n%s", listed)
	}
}

func TestAWithdrawnPushDoesNotBecomeCurrent(t *testing.T) {
	t.Parallel()
	m := newGuardedTeam(t, "x509")
	id, proposal := m.approvedWithoutNode2()
	withdraw := func(client.Result) { m.as("bob", "approvals", "withdraw", id).Expect(0) }
	summary, err := proposal.Run(t.Context(), client.Observer{Result: withdraw})
	fleettest.Check(t, err)
	if summary.Counts[client.OK] != 1 || summary.Push.Current || !strings.Contains(summary.Stopped, "withdrawn") {
		t.Errorf("the push ended as %+v, with %+v", summary, summary.Push)
	}
	m.StartNode(node2)
	m.AwaitOnline(node1, node2)
	m.as("bob", "rpc", "rpcutil", "ping", "-I", node2).Expect(2, "1 denied")
}

func TestANodeThatCatchesUpHeedsOnlyAnApproversRejection(t *testing.T) {
	t.Parallel()
	for rejecter, taken := range map[string]bool{"carol": false, "dave": true} {
		t.Run(rejecter, func(t *testing.T) {
			t.Parallel()
			m := newGuardedTeam(t, "x509")
			id, proposal := m.approvedWithoutNode2()
			reject := func(client.Result) {
				m.as(rejecter, "approvals", "reject", id).Expect(0, "only the nodes where your approval would count")
			}
			_, err := proposal.Run(t.Context(), client.Observer{Result: reject})
			fleettest.Check(t, err)
			m.StartNode(node2)
			m.AwaitOnline(node1, node2)
			ping := m.as("bob", "rpc", "rpcutil", "ping", "-I", node2)
			if taken {
				ping.Expect(0)
				return
			}
			ping.Expect(2, "1 denied")
			m.Nodes[node2].AwaitOutput("it was rejected by " + m.id("carol"))
		})
	}
}

func TestAProposedPush(t *testing.T) {
	underEachProvider(t, func(t *testing.T, security string) {
		m := newGuardedTeam(t, security)
		m.push("bob", "--all").Expect(2, "2 denied")
		id := strings.TrimSpace(m.push("bob", "--all", "--propose", "--reason", "Let me in").Expect(0).Stdout)
		m.as("carol", "bundle", "diff", "--proposal", id).Expect(0, "+allow\t"+m.id("bob"))
		m.as("carol", "approvals", "show", id).Expect(0, m.shown("mco bundle diff --proposal "))
		m.as("carol", "approvals", "approve", id, "--yes").Expect(0)
		m.as("bob", "approvals", "run", id).Expect(0, "installed", "Current: bundle 2 (")

		m.StartNode(node3)
		m.awaitSerial(2, 3)
		m.as("bob", "rpc", "rpcutil", "ping").Expect(0)
	})
}
