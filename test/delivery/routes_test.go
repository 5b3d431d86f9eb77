//go:build unix

package delivery_test

import (
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// startLinkedPair starts two brokers of a cluster, and returns the link between them. The
// operator uses the first.
func startLinkedPair(f *fleettest.Fleet) (*fleettest.Cluster, *fleettest.Link, []*fleettest.Process) {
	cluster := f.Cluster()
	cluster.Join()
	routes := cluster.LinkRoutes()
	f.Append(f.UserConfig(f.User), "plugin.nats.pool.1.port = "+cluster.Ports[0])
	brokers := []*fleettest.Process{cluster.Launch(0), cluster.Launch(1)}
	for _, broker := range brokers {
		broker.AwaitOutput("in touch with another broker")
	}
	return cluster, routes, brokers
}

// startLinkedCluster adds the third broker to such a pair.
func startLinkedCluster(t *testing.T) (*fleettest.Fleet, *fleettest.Cluster, *fleettest.Link) {
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell")
	cluster, routes, brokers := startLinkedPair(f)
	for _, broker := range append(brokers, cluster.Launch(2)) {
		broker.AwaitOutput("the cluster's store is open")
	}
	return f, cluster, routes
}

func TestACallOutlastsTheReplacementOfARoute(t *testing.T) {
	t.Parallel()
	f, cluster, routes := startLinkedCluster(t)
	finish := holdCallAcrossARoute(f, cluster)

	routes.CutOne()
	awaitAudit(t, f, node1, "replay")
	finish()
}

// The result needs at least 12 s to cross, and the brokers' pings wait behind it.
func TestABusyRouteStaysOpen(t *testing.T) {
	t.Parallel()
	f, cluster, routes := startLinkedCluster(t)
	f.Append(f.NodeFile(node1, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[1])
	f.StartNode(node1)
	f.AwaitOnline(node1)

	before := routes.Connections()
	routes.SetRate(250_000)
	result := f.MCO("rpc", "shell", "run", `command=head -c 3000000 /dev/zero | tr '\0' x`, "-I", node1, "--json")
	result.Expect(0).ExpectOutcomes(outcomes{node1: client.OK})
	if !strings.Contains(result.Stdout, strings.Repeat("x", 3_000_000)) {
		t.Error("the output is not whole")
	}
	if replaced := routes.Connections() - before; replaced > 0 {
		t.Errorf("%d routes were replaced", replaced)
	}
	if routes.Delivered(fleettest.Upstream)+routes.Delivered(fleettest.Downstream) < 3_000_000 {
		t.Error("the result did not cross the link")
	}
}

func TestASilentRouteIsClosed(t *testing.T) {
	t.Parallel()
	for name, direction := range map[string]fleettest.Direction{"both": fleettest.BothWays, "one": fleettest.Upstream} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fleettest.New(t, "--nodes", "1")
			f.Append(f.BrokerConfig(), "loglevel = debug")
			_, routes, brokers := startLinkedPair(f)
			routes.Stall(direction)
			fleettest.Eventually(t, "a broker closes a route", func() bool {
				return slices.ContainsFunc(brokers, func(p *fleettest.Process) bool {
					return strings.Contains(p.Stdout()+p.Stderr(), "Router connection closed: Stale Connection")
				})
			})
		})
	}
}
