//go:build upgrade && linux

package upgrade_test

import (
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestWatchAtEachStepOfAnUpgrade(t *testing.T) {
	f := newFleet(t, 2, "shell")
	f.StartBroker()
	old := f.StartMCO("watch", "--jsonl")
	old.AwaitOutput("Watching")
	f.Bin = f.newBin
	f.MCO("watch", "--from", "oldest").Expect(1, "the broker runs an earlier release, which keeps no events")
	current := f.StartMCO("watch", "--jsonl")
	current.AwaitOutput("events have no positions")
	f.startNodes(node1)
	current.AwaitOutput(`"type":"joined","identity":"node1.lab"}`)
	f.stopNode(node1)

	f.Broker.Stop()
	f.StartBroker()
	current.AwaitOutput(`"type":"gap"`)
	// The old mco gives no sign of having reconnected.
	fleettest.Eventually(t, "the old mco shows a job", func() bool {
		f.MCO("ping")
		return strings.Contains(old.Stdout(), `"type":"started"`)
	})
	f.startNodes(node1, node2)
	current.AwaitOutput(`"identity":"node1.lab","arrival":"return"}`)
	current.AwaitOutput(`"identity":"node2.lab","arrival":"first"}`)
	old.AwaitOutput(`"type":"joined","identity":"node2.lab"}`)
}

func TestWatchShowsTheEventsOfAClustersOldBrokers(t *testing.T) {
	f := newFleet(t, 2, "shell")
	cluster := f.Cluster()
	cluster.Join()
	brokers := []*fleettest.Process{cluster.Launch(0), cluster.Launch(1), cluster.Launch(2)}
	for _, b := range brokers {
		b.AwaitOutput("the cluster's store is open")
	}
	f.Bin = f.newBin
	brokers[0].Stop()
	cluster.Launch(0).AwaitOutput("the cluster's store is open")
	f.Append(f.UserConfig("operator"), "plugin.nats.pool.1.port = "+cluster.Ports[0])
	f.Append(f.NodeFile(node1, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[1])
	f.Append(f.NodeFile(node2, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[0])
	w := f.StartMCO("watch")
	w.AwaitOutput("Watching nodes and jobs from ")
	f.startNodes(node1, node2)
	w.AwaitOutput("joined     node1.lab\n")
	w.AwaitOutput("joined     node2.lab (first time)\n")
	if n := strings.Count(w.Stdout(), "joined"); n != 2 {
		t.Errorf("two nodes joined %d times:\n%s", n, w.Stdout())
	}
}
