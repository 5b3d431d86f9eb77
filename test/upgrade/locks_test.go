//go:build upgrade && linux

package upgrade_test

import (
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestLocksAtEachStepOfAnUpgrade(t *testing.T) {
	f := newFleet(t, 2, "shell")
	f.StartBroker()
	f.startNodes(node2)
	f.Bin = f.newBin
	f.startNodes(node1)
	m := f.Mark()
	call := m.Call("--all", "--lock", "deploy", "--json")
	f.MCO(call...).Expect(1, "upgrade the brokers")
	m.Expect()

	f.Broker.Stop()
	f.StartBroker()
	f.awaitConnected(true, node1, node2)
	f.MCO(call...).Expect(2, "version 1.0.0").ExpectOutcomes(outcomes{node1: client.OK, node2: client.Failed})
	m.Expect(node1)

	// The old client respects a lock that an action holds, and can take it afterwards.
	held := f.Mark()
	f.MCO(held.Hold("-I", node1, "--lock", "deploy", "--detach")...).Expect(0)
	f.Bin = f.oldBin
	f.MCO(call...).Expect(4)
	held.Release()
	fleettest.Eventually(t, "the old client runs", func() bool { return f.MCO(call...).Code == 0 })
}
