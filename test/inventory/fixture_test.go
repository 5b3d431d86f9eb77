//go:build linux

// Package inventory_test tests mco nodes --facts, tables of replies, mco facts and mco diff.
package inventory_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

const node1, node2, node3, node4, node5 = "node1.lab", "node2.lab", "node3.lab", "node4.lab", "node5.lab"

func TestScripts(t *testing.T) { fleettest.Scripts(t, testscript.Params{}) }

// onOneBrokerAndOnThree runs a test on two fleets, whose files it may change before it calls
// start. Alice is the administrator, and carol an auditor. With three brokers, the nodes are on
// other brokers than the users. Each node's working directory is its own folder.
func onOneBrokerAndOnThree(t *testing.T, nodes string, test func(t *testing.T, f *fleettest.Fleet, start func())) {
	t.Parallel()
	for name, clustered := range map[string]bool{"one broker": false, "three brokers": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fleettest.New(t, "--nodes", nodes, "--agents", "filemgr",
				"--user", "alice", "--user", "bob", "--user", "carol")
			f.Append(f.BrokerConfig(), "broker.auditors = carol")
			test(t, f, func() {
				if clustered {
					startCluster(f)
				} else {
					f.StartBroker()
				}
				for _, node := range f.Names {
					cmd := f.Command("mcod", "--config", f.NodeFile(node, "server.cfg"))
					cmd.Dir = f.NodeFile(node)
					f.Nodes[node] = fleettest.Start(t, cmd)
				}
				fleettest.Eventually(t, "every node has registered", func() bool {
					return strings.Contains(f.MCO("nodes").Stdout, nodes+" up, 0 down")
				})
			})
		})
	}
}

func startCluster(f *fleettest.Fleet) {
	cluster := f.Cluster()
	cluster.Join()
	for _, user := range []string{"alice", "bob", "carol"} {
		f.Append(f.UserConfig(user), "plugin.nats.pool.1.port = "+cluster.Ports[0])
	}
	for i, node := range f.Names {
		f.Append(f.NodeFile(node, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[1+i%2])
	}
	for _, broker := range []*fleettest.Process{cluster.Launch(0), cluster.Launch(1), cluster.Launch(2)} {
		broker.AwaitOutput("the cluster's store is open")
	}
}

// setPolicy replaces a node's policy for an agent with one that denies all but the given rules.
func setPolicy(t *testing.T, f *fleettest.Fleet, node, agent, rules string) {
	write(t, f.NodeFile(node, "policies", agent+".policy"), "policy default deny\n"+rules+"\n", 0o644)
}

func write(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	fleettest.Check(t, os.WriteFile(path, []byte(content), mode))
	fleettest.Check(t, os.Chmod(path, mode))
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	fleettest.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}
