//go:build unix

// Package cluster_test runs three brokers and their nodes as separate processes,
// through the loss of brokers, growth from one, and a restore.
package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

const one, two, three = "node1.lab", "node2.lab", "node3.lab"

type outcomes = map[string]client.Outcome

// A testCluster is a lab of three nodes whose broker is the first of three. Node N
// tries broker N first.
type testCluster struct {
	*fleettest.Fleet
	t        *testing.T
	cluster  *fleettest.Cluster
	brokers  [3]*fleettest.Process
	monitors [3]fleettest.Monitor
}

func newTestCluster(t *testing.T) *testCluster {
	t.Parallel()
	c := &testCluster{Fleet: fleettest.New(t, "--nodes", "3", "--agents", "shell,filemgr"), t: t}
	c.cluster = c.Cluster()
	for i := range c.monitors {
		c.monitors[i] = c.Monitor(c.cluster.Config(i))
	}
	for i, port := range c.cluster.Ports {
		c.Append(c.UserConfig(fmt.Sprint("via", i)), fleettest.Read(t, c.UserConfig(c.User)),
			"plugin.nats.pool.1.port = "+port)
	}
	c.cluster.Pool(c.UserConfig(c.User), 0, 1)
	for i, node := range c.Names {
		c.cluster.Pool(c.NodeFile(node, "server.cfg"), i, 1)
	}
	return c
}

func (c *testCluster) launch(brokers ...int) {
	for _, i := range brokers {
		c.brokers[i] = c.cluster.Launch(i)
		c.brokers[i].AwaitOutput("the broker is listening")
	}
}

// start launches brokers, and waits until they have the store.
func (c *testCluster) start(brokers ...int) {
	c.launch(brokers...)
	for _, i := range brokers {
		c.brokers[i].AwaitOutput("the cluster's store is open")
	}
}

func (c *testCluster) stateDir(i int) string { return filepath.Join(c.Dir, fmt.Sprint("state", i)) }

// empty kills brokers, and deletes their state.
func (c *testCluster) empty(brokers ...int) {
	for _, i := range brokers {
		c.brokers[i].Kill()
		fleettest.Check(c.t, os.RemoveAll(c.stateDir(i)))
	}
}

func startTestCluster(t *testing.T) *testCluster {
	c := newTestCluster(t)
	c.cluster.Join()
	c.start(0, 1, 2)
	c.startNodes()
	return c
}

func (c *testCluster) startNodes() {
	for _, node := range c.Names {
		c.StartNode(node)
	}
	c.AwaitOnline(c.Names...)
}

// via runs mco against one broker alone.
func (c *testCluster) via(i int, args ...string) fleettest.Result {
	c.t.Helper()
	return c.MCO(append(args, "--config", c.UserConfig(fmt.Sprint("via", i)))...)
}

// awaitOutput waits for a command through one broker to print a text.
func (c *testCluster) awaitOutput(i int, text string, args ...string) {
	c.t.Helper()
	fleettest.Eventually(c.t, fmt.Sprintf("mco %v prints %q through broker %d", args, text, i), func() bool {
		r := c.via(i, args...)
		return strings.Contains(r.Stdout+r.Stderr, text)
	})
}

// A state identifies one item of each kind that brokers store.
type state struct {
	job, queued string
	mark        *fleettest.Mark
}

// storeState leaves node three down with a request queued, and node two revoked.
func (c *testCluster) storeState() state {
	s := state{mark: c.Mark()}
	c.MCO("rpc", "rpcutil", "ping", "--all").Expect(0)
	s.job = c.NewestJob()
	c.Nodes[three].Stop()
	c.AwaitOnline(one, two)
	c.MCO(s.mark.Call("-I", three, "--queue", "1h")...).Expect(2, "1 queued")
	s.queued = c.NewestJob()
	c.MCO("token", "create", "--identity", "awaited-joiner").Expect(0)
	c.MCO("cert", "revoke", two, "--yes").Expect(0)
	c.AwaitOnline(one)
	return s
}

// expect checks what fill stored, through each of some brokers.
func (c *testCluster) expect(s state, brokers ...int) {
	c.t.Helper()
	for _, i := range brokers {
		c.via(i, "jobs", "show", s.job, "--json").
			Expect(0).
			ExpectOutcomes(outcomes{one: client.OK, two: client.OK, three: client.OK})
		c.via(i, "jobs", "show", s.queued, "--json").Expect(2).ExpectOutcomes(outcomes{three: client.Queued})
		c.via(i, "token", "list").Expect(0, "awaited-joiner")
		c.via(i, "cert", "list").Expect(0, "revoked")
		c.awaitOutput(i, three, "nodes", "list", "--down", "-A", "shell")
	}
	c.AwaitOnline(one)
	c.StartNode(three)
	c.MCO("jobs", "watch", s.queued).Expect(0)
	s.mark.Expect(three)
	c.AwaitOnline(one, three)
}
