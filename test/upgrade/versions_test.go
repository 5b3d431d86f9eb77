//go:build upgrade && linux

package upgrade_test

import (
	"testing"

	"example.org/muster/client"
)

// The last release orders 5.15.0-107-generic below 5.4, because it compares them as text.
func TestANodeThatMisordersVersionsIsNotLeftOutSilently(t *testing.T) {
	f := newFleet(t, 1, "shell")
	f.Append(f.NodeFile(node1, "facts.yaml"), "release: 5.15.0-107-generic")
	f.StartBroker()
	f.startNodes(node1)
	f.Bin = f.newBin
	f.MCO("find", "-F", "release>5.4").Expect(1, "upgrade the brokers")

	f.Broker.Stop()
	f.StartBroker()
	f.awaitConnected(true, node1)
	f.MCO("find", "-F", "release>5.4").Expect(0, node1)
	f.MCO("rpc", "rpcutil", "ping", "-F", "release>5.4", "--json").
		Expect(2, "version-order").ExpectOutcomes(outcomes{node1: client.Failed})
	f.MCO("ping", "-F", "release>5.4").Expect(2, "version-order")
	// Both orders agree here, so the node is called.
	f.MCO("rpc", "rpcutil", "ping", "-F", "release>4.0").Expect(0)
}
