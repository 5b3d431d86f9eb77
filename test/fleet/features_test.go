//go:build unix

package fleet_test

import (
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/testkit/fleettest"
)

// The client and node1 are of a later release. node2 is of this one.
func TestAFleetOfMixedReleases(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2")
	current, next := f.Bin, fleettest.BuildNextRelease(t)
	f.Bin = next
	f.StartBroker()
	f.StartNode(node1)
	f.Bin = current
	f.StartNode(node2)
	f.AwaitOnline(node1, node2)
	f.Bin = next

	getFact := func(flags ...string) fleettest.Result {
		return f.MCO(append([]string{"rpc", "rpcutil", "get_fact", "fact=role", "--json"}, flags...)...)
	}
	expectRefusal := func(r fleettest.Result, reason string) {
		t.Helper()
		r.Expect(2).ExpectOutcomes(outcomes{node1: client.OK, node2: client.Failed})
		message := r.Entries()[node2].Message
		if !strings.Contains(message, reason) || !strings.Contains(message, "version "+version.Release) {
			t.Errorf("the message must name %s and the node's version: %q", reason, message)
		}
	}
	list := f.NodeFile(node1, "list")
	f.Append(list, node1, node2)
	auditLog := func() string { return fleettest.Read(t, f.NodeFile(node2, "audit.log")) }

	ping(f).Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK})
	expectRefusal(getFact(), `feature "example"`)
	f.MCO("jobs", "show", f.NewestJob()).Expect(2, `feature "example"`)
	expectRefusal(getFact("--dry-run"), `feature "example"`)
	expectRefusal(getFact("--dm", "mc", "--nodes", list, "--dt", "3600"), `feature "example"`)
	if strings.Contains(auditLog(), "get_fact") {
		t.Errorf("the call reached a node that lacks its feature:\n%s", auditLog())
	}

	// With so long a timeout, a node that stayed silent would fail the test.
	expectRefusal(f.MCO("rpc", "rpcutil", "inventory", "--json", "--timeout", "3600"), `field "undeclared"`)
	if log := auditLog(); strings.Count(log, `"action":"inventory"`) != 1 || !strings.Contains(log, "undeclared") {
		t.Errorf("the audit log must hold one refusal that names the field:\n%s", log)
	}

	// The roster keeps the features of nodes that are down, across its own restart.
	f.Nodes[node1].Stop()
	f.Nodes[node2].Stop()
	f.Broker.Stop()
	f.StartBroker()
	f.AwaitOnline()
	getFact().ExpectOutcomes(outcomes{node1: client.Down, node2: client.Down})
	getFact("--queue", "1h").ExpectOutcomes(outcomes{node1: client.Queued, node2: client.Failed})

	f.StartNode(node1)
	f.StartNode(node2)
	f.AwaitOnline(node1, node2)
	getFact().Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK})
}
