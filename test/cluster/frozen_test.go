//go:build unix

package cluster_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// Node one and mco are on the broker that freezes. Node two hears nothing either, but only because
// its link is held up, and its own broker is well.
func TestOnlyThoseOnAFrozenBrokerMove(t *testing.T) {
	const moved = "has lost touch with it too"
	c := newTestCluster(t)
	frozen := c.Link(c.NodeFile(one, "server.cfg"), c.cluster.Ports[0])
	own := c.Link(c.NodeFile(two, "server.cfg"), c.cluster.Ports[1])
	other := fleettest.NewLink(t)
	c.Append(c.NodeFile(two, "server.cfg"),
		fmt.Sprint("plugin.nats.pool.2.port = ", other.Forward("127.0.0.1:"+c.cluster.Ports[2])))
	c.cluster.Join()
	c.start(0, 1, 2)
	c.startNodes()
	held := c.Mark()
	waiting := c.StartMCO(held.Hold("-I", one, "-I", three, "--json")...)
	held.Await(one, three)

	dialled := frozen.Connections()
	c.brokers[0].Signal(syscall.SIGSTOP)
	own.Stall(fleettest.BothWays)
	held.Release()
	c.Nodes[one].AwaitOutput(moved)
	waiting.Wait().Expect(0).ExpectOutcomes(outcomes{one: client.OK, three: client.OK})
	held.Expect(one, three)
	if frozen.Connections() != dialled {
		t.Error("node one tried the frozen broker again, instead of keeping its connection to the other")
	}

	// A handshake takes fewer steps than these, so the last of them are answers about node two's broker.
	for range 6 {
		before := other.Delivered(fleettest.Downstream)
		fleettest.Eventually(t, "node two asks another broker",
			func() bool { return other.Delivered(fleettest.Downstream) > before })
	}
	own.Restore()
	c.via(2, "ping", "--json", "--timeout", "60").Expect(0).ExpectOutcomes(allOK())
	if log := c.Nodes[two].Stderr(); strings.Contains(log, moved) {
		t.Errorf("node two left a broker that was well:\n%s", log)
	}

	c.brokers[0].Signal(syscall.SIGCONT)
	c.awaitOutput(0, "3 replies", "ping")
}
