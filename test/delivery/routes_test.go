//go:build unix

package delivery_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// startLinkedPair starts two brokers of a cluster, and returns the link between them. The
// operator uses the first.
func startLinkedPair(t *testing.T, f *fleettest.Fleet) (*fleettest.Cluster, *fleettest.Link, []*fleettest.Process) {
	cluster := f.Cluster()
	cluster.Join()
	routes := cluster.LinkRoutes()
	f.Append(f.UserConfig(f.User), "plugin.nats.pool.1.port = "+cluster.Ports[0])
	brokers := []*fleettest.Process{cluster.Launch(0), cluster.Launch(1)}
	for _, broker := range brokers {
		broker.AwaitOutput("in touch with another broker")
	}
	const routesPerPair = 4 // nats-server has a pool of three, and one for its system account.
	fleettest.Eventually(t, "two brokers connect", func() bool { return routes.Connections() >= routesPerPair })
	return cluster, routes, brokers
}

// startLinkedCluster adds the third broker to such a pair.
func startLinkedCluster(t *testing.T, settings ...string) (*fleettest.Fleet, *fleettest.Cluster, *fleettest.Link) {
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell")
	f.Append(f.BrokerConfig(), settings...)
	cluster, routes, brokers := startLinkedPair(t, f)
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

// The result needs 37 s to cross, which is longer than a broker waits for a pong or a write.
func TestABusyRouteStaysOpen(t *testing.T) {
	t.Parallel()
	const size = 11_000_000
	// The record is too small for the result, which therefore crosses only once.
	f, cluster, routes := startLinkedCluster(t, "broker.jobs.max_size = 1M")
	f.Append(f.NodeFile(node1, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[1])
	f.StartNode(node1)
	f.AwaitOnline(node1)

	before := routes.Connections()
	routes.SetRate(300_000)
	result := f.MCO("rpc", "shell", "run", fmt.Sprintf(`command=head -c %d /dev/zero | tr '\0' x`, size), "-I", node1, "--json")
	result.Expect(0).ExpectOutcomes(outcomes{node1: client.OK})
	if !strings.Contains(result.Stdout, strings.Repeat("x", size)) {
		t.Error("the output is not whole")
	}
	if replaced := routes.Connections() - before; replaced > 0 {
		t.Errorf("%d routes were replaced", replaced)
	}
	if routes.Delivered(fleettest.Upstream)+routes.Delivered(fleettest.Downstream) < size {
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
			_, routes, brokers := startLinkedPair(t, f)
			routes.Stall(direction)
			fleettest.Eventually(t, "a broker closes a route", func() bool {
				return slices.ContainsFunc(brokers, func(p *fleettest.Process) bool {
					return strings.Contains(p.Stdout()+p.Stderr(), "Router connection closed: Stale Connection")
				})
			})
		})
	}
}
