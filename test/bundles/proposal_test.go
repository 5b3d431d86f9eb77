//go:build unix

package bundles_test

import (
	"strings"
	"testing"
)

func TestAProposedPush(t *testing.T) {
	underEachProvider(t, func(t *testing.T, security string) {
		m := newTeam(t, security, "3")
		m.write("policies/groups", []byte("sre "+m.id("carol")+"\n"))
		m.write("policies/bundle.policy", []byte("policy default deny\n"+
			"allow\t"+m.id("alice")+"\t*\t*\n"+
			"allow\tsre\tget\t*\n"+
			"allow with 1 of sre\t"+m.id("bob")+"\tinstall confirm\t*\n"))
		m.start(node1, node2)
		m.push("alice", "--all").Expect(0)

		m.write("policies/rpcutil.policy", m.allowing("alice", "bob"))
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
