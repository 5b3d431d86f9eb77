//go:build upgrade && linux

package upgrade_test

import (
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// node1 has a feature that the last release lacks, and is upgraded before its broker.
func TestFeaturesWithTheLastReleasesBrokerAndNodes(t *testing.T) {
	f := newFleet(t, 2, "shell")
	next := fleettest.BuildNextRelease(t)
	f.StartBroker()
	f.startNodes(node2)
	f.Bin = next
	f.startNodes(node1)
	getFact := func(flags ...string) fleettest.Result {
		return f.MCO(append([]string{"rpc", "rpcutil", "get_fact", "fact=role", "--json"}, flags...)...)
	}

	// The old broker cannot say which nodes have the feature, so none is sent the call.
	f.MCO("ping").Expect(0)
	getFact().Expect(2, "not known").ExpectOutcomes(outcomes{node1: client.Failed, node2: client.Failed})

	// The new broker must not take the stored registration of node1 for complete.
	f.Broker.Stop()
	f.StartBroker()
	f.awaitConnected(true, node1, node2)
	getFact().Expect(2, "version 1.0.0").ExpectOutcomes(outcomes{node1: client.OK, node2: client.Failed})

	list := f.NodeFile(node1, "list")
	f.Append(list, node1, node2)
	getFact("--dm", "mc", "--nodes", list, "--dt", "3600").
		Expect(2, "not known").ExpectOutcomes(outcomes{node1: client.OK, node2: client.Failed})
	if log := fleettest.Read(t, f.NodeFile(node2, "audit.log")); strings.Contains(log, "refusal") {
		t.Errorf("the old node was sent a call that it cannot read:\n%s", log)
	}

	// The old client reads the new node's answer to a broadcast.
	f.Bin = f.oldBin
	getFact("--dm", "mc", "--nodes", list, "--dt", "3600").
		Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK})
}
