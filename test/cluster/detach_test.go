//go:build unix

package cluster_test

import (
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestAnotherBrokerRepeatsADetachedRequest(t *testing.T) {
	c := newTestCluster(t)
	ports := c.cluster.Ports
	link := c.Link(c.NodeFile(two, "server.cfg"), ports[1], ports[2], ports[0])
	c.cluster.Join()
	c.start(0, 1, 2)
	c.startNodes()

	link.Stall(fleettest.Downstream)
	m := c.Mark()
	id := strings.TrimSpace(c.via(1, m.Call("--all", "--detach")...).Expect(0).Stdout)
	m.Await(one, three)
	c.brokers[1].Kill()
	link.Cut()
	link.Restore()
	m.Await(one, two, three)
	c.via(0, "jobs", "watch", id, "--json").Expect(0).
		ExpectOutcomes(outcomes{one: client.OK, two: client.OK, three: client.OK})
	m.Expect(one, two, three)
}
