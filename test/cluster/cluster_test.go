//go:build unix

package cluster_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func allOK() outcomes { return outcomes{one: client.OK, two: client.OK, three: client.OK} }

func TestLossOfEachBrokerInTurn(t *testing.T) {
	c := startTestCluster(t)
	var jobs []string
	for lost := range 3 {
		running := c.Mark()
		jobs = append(jobs, strings.TrimSpace(c.via(lost, running.Hold("--all", "--detach")...).Expect(0).Stdout))
		running.Await(one, two, three)
		c.brokers[lost].Kill()
		running.Release()

		// The very next call reaches every node, wherever it has moved.
		next := c.Mark()
		c.MCO(next.Call("--all", "--json")...).Expect(0).ExpectOutcomes(allOK())
		next.Expect(one, two, three)
		for _, id := range jobs {
			c.via((lost+1)%3, "jobs", "watch", id, "--json").Expect(0).ExpectOutcomes(allOK())
		}
		running.Expect(one, two, three)
		c.start(lost)
	}
}

func TestRollingRestart(t *testing.T) {
	c := startTestCluster(t)
	held := c.Mark()
	holder := c.StartMCO(held.Hold("--all", "--lock", "deploy", "--json")...)
	held.Await(one, two, three)
	for i := range 3 {
		c.brokers[i].Stop().Expect(0)
		c.MCO("ping", "--json").Expect(0).ExpectOutcomes(allOK())
		c.via((i+1)%3, "ping", "--lock", "deploy").Expect(4, "held by")
		c.start(i)
	}
	held.Release()
	if r := holder.Wait().Expect(0).ExpectOutcomes(allOK()); r.Stderr != "" {
		t.Errorf("the run that spanned the restarts warned: %s", r.Stderr)
	}
	held.Expect(one, two, three)

	// A file that went up through one broker comes down through all.
	source, copied := filepath.Join(c.Dir, "source"), filepath.Join(c.Dir, "copy")
	c.Append(source, strings.Repeat("0123456789", 200_000))
	c.via(1, "file", "put", source, copied, "--all", "--json").Expect(0).ExpectOutcomes(allOK())
	if fleettest.Read(t, copied) != fleettest.Read(t, source) {
		t.Error("the copy differs")
	}
}

func TestWithoutAMajority(t *testing.T) {
	c := startTestCluster(t)
	c.Nodes[three].Signal(syscall.SIGSTOP) // It cannot move.
	c.brokers[1].Kill()
	c.brokers[2].Kill()
	want := outcomes{one: client.OK, two: client.OK, three: client.Down}
	m := c.Mark()
	c.MCO(m.Call("--all", "--json")...).Expect(2, "no job record", "majority").ExpectOutcomes(want)
	m.Expect(one, two)
	for _, refused := range []*fleettest.Process{
		c.StartMCO("jobs", "list"), c.StartMCO("token", "create"), c.StartMCO(m.Call("--all", "--lock", "x")...), c.StartMCO(m.Call("--all", "--detach")...),
	} {
		refused.Wait().Expect(1, "majority")
	}
	m.Expect(one, two)

	// A broker that starts alone still names the node that it cannot reach.
	c.brokers[0].Kill()
	c.launch(0)
	c.Append(c.NodeFile(two, "facts.yaml"), "changed: meanwhile")
	c.awaitOutput(0, two, "find", "-F", "changed=meanwhile")
	c.AwaitOnline(one, two)
	c.MCO("ping", "--json").Expect(2).ExpectOutcomes(want)

	c.Nodes[two].Stop()
	c.start(1)
	c.awaitOutput(1, two, "nodes", "list", "--down", "-F", "changed=meanwhile")
}

func TestGrowthFromOneBroker(t *testing.T) {
	c := newTestCluster(t)
	c.launch(0)
	c.startNodes()
	s := c.storeState()
	c.brokers[0].Stop().Expect(0)

	c.cluster.Join()
	c.start(0, 1, 2)
	// The cluster needs the first broker no more.
	c.brokers[0].Stop().Expect(0)
	c.expect(s, 1, 2)
}

func TestRestoreAndLostDisk(t *testing.T) {
	c := startTestCluster(t)
	s := c.storeState()
	backup := filepath.Join(c.Dir, "backup")
	c.Run("mcod", "broker", "backup", backup, "--config", c.cluster.Config(1)).Expect(0, "Wrote")
	c.Run("mcod", "broker", "restore", backup, "--config", c.cluster.Config(1)).Expect(1, "stop it first")
	for i := range 3 {
		c.empty(i)
		c.Run("mcod", "broker", "restore", backup, "--config", c.cluster.Config(i)).Expect(0)
	}
	c.start(0, 1, 2)

	c.empty(2)
	c.start(2)
	c.expect(s, 0, 1, 2)
}
