//go:build unix

package bundles_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestANodeIsConfirmedBeforeTheNextBatch(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "x509", "3")
	m.start(m.Names...)
	push := m.StartMCO("bundle", "push", m.bundle, "--all", "--batch", "1", "--batch-sleep", "1h")
	fleettest.Eventually(t, "the first node is confirmed", func() bool { return m.status().Nodes[0].Serial == 1 })
	push.Signal(os.Interrupt)
	push.Wait().Expect(2, "1 ok, 2 skipped", "Not current: only some nodes have bundle 1 (")

	// A push that stopped is offered to no node, and pushing again brings in the rest.
	m.Nodes[node3].Stop()
	m.StartNode(node3)
	m.AwaitOnline(m.Names...)
	m.MCO("bundle", "status").Expect(2, "the push did not reach it", "3 nodes: 2 behind")
	m.push("alice", "--all").Expect(0, node1+"\n    no change", "Current: bundle 1 (")
	m.awaitSerial(1, 3)
}

func TestANodeThatIsNotConfirmedIsNotOK(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "x509", "2")
	m.Append(m.NodeFile(node2, "server.cfg"), "bundle.confirm_timeout = 1ms")
	m.start(m.Names...)
	want := outcomes{node1: client.OK, node2: client.Failed}
	m.push("alice", "--all", "--json").Expect(2, "could not be confirmed").ExpectOutcomes(want)
	job := m.onlyJob()
	m.MCO("jobs", "show", job, "--json").Expect(2, "could not be confirmed").ExpectOutcomes(want)
	m.MCO("jobs", "list").Expect(0, "1 ok", "1 failed")
	fleettest.Eventually(t, "the audit log says that the install failed", func() bool {
		lines := strings.Split(fleettest.Read(t, m.NodeFile(node2, "audit.log")), "\n")
		return slices.ContainsFunc(lines, func(line string) bool {
			return strings.Contains(line, job) && strings.Contains(line, `"outcome":"failed"`)
		})
	})
	fleettest.Eventually(t, "status gives the node's reason", func() bool {
		return strings.Contains(m.status().Nodes[1].Reason, "was undone")
	})
	if state := m.status().Bundles[0].State; state != client.BundleIncomplete {
		t.Errorf("the bundle is %s", state)
	}
}

// onlyJob returns the id of the one job that the broker has.
func (m *team) onlyJob() string {
	m.t.Helper()
	var jobs []struct{ ID string }
	listed := m.MCO("jobs", "list", "--json").Expect(0)
	fleettest.Check(m.t, json.Unmarshal([]byte(listed.Stdout), &jobs))
	if len(jobs) != 1 {
		m.t.Fatalf("want one job: %v", listed)
	}
	return jobs[0].ID
}

func TestPushingAgainReplacesARevokedSigner(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "x509", "2")
	m.write("policies/bundle.policy", m.allowing("alice", "bob"))
	for _, node := range m.Names {
		m.Append(m.NodeFile(node, "policies", "bundle.policy"), "allow\t"+m.id("bob")+"\t*\t*")
	}
	m.start(node1)
	m.push("bob", "--all").Expect(0, "Current: bundle 1 (")
	m.MCO("cert", "revoke", "bob", "--yes").Expect(0)
	m.StartNode(node2).AwaitOutput("cannot take bundle 1")
	m.AwaitOnline(m.Names...)
	fleettest.Eventually(t, "status gives the node's reason", func() bool {
		return strings.Contains(m.status().Nodes[1].Reason, "revoked")
	})

	m.Nodes[node2].Stop()
	m.AwaitOnline(node1)
	m.push("alice", "--all", "--online").Expect(0, "Current: bundle 2 (")
	m.StartNode(node2)
	m.awaitSerial(2, 2)
}

func TestABundleIsOnlyForTheNodesThatWereChosen(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "x509", "3")
	m.start(node1, node2)
	m.push("alice", "--all", "--limit", "1").Expect(0, "Current: bundle 1 (")
	m.StartNode(node3)
	m.AwaitOnline(m.Names...)
	m.MCO("bundle", "status").Expect(0, "no bundle  (2 nodes)")
	m.push("alice", "--all").Expect(0, "Current: bundle 1 (")

	m.write("data/role.yaml", []byte("role: db\n"))
	m.push("alice", "-F", "role=db").Expect(0, "Current: bundle 2 (")
	m.MCO("bundle", "status").Expect(0, "bundle 2 (", "bundle 1 (")
	m.MCO("bundle", "rollback", "-I", node1).Expect(1, "no bundle for these nodes before bundle 1")
	m.MCO("bundle", "rollback", "-F", "role=db").Expect(0, "Rolling back to bundle 1 (", "Current: bundle 3 (")
}

func TestSerialsGoOnAfterTheBrokerLosesItsState(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "x509", "1")
	m.start(node1)
	m.push("alice", "--all").Expect(0)
	m.Broker.Stop()
	m.Append(m.BrokerConfig(), "statedir = empty")
	m.StartBroker()
	m.AwaitOnline(node1)
	m.write("data/new.yaml", []byte("k: v\n"))
	m.MCO("bundle", "diff", m.bundle).Expect(0, "from bundle 1 (", "would create 1")
	m.push("alice", "--all").Expect(0, "Current: bundle 2 (")
}

func TestBundlesOnThreeBrokers(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "x509", "3")
	cluster := m.Cluster()
	cluster.Join()
	var brokers [3]*fleettest.Process
	for i, node := range m.Names {
		m.Append(m.NodeFile(node, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[i])
		brokers[i] = cluster.Launch(i)
	}
	m.Append(m.UserConfig("alice"), "plugin.nats.pool.1.port = "+cluster.Ports[0])
	for i, node := range m.Names {
		brokers[i].AwaitOutput("the cluster's store is open")
		m.StartNode(node)
	}
	m.AwaitOnline(m.Names...)
	m.write("policies/bundle.policy", m.allowing("alice", "bob"))
	m.push("alice", "--all").Expect(0)
	expectOneWinner(m, m.prepare("alice", cluster.Ports[0]), m.prepare("bob", cluster.Ports[1]))

	// The node returns to a broker that took no part in the push, after the pusher's has died.
	m.Nodes[node3].Stop()
	m.AwaitOnline(node1, node2)
	m.write("data/pusher.yaml", []byte("name: nobody\n"))
	m.push("alice", "--all", "--online").Expect(0, "Current: bundle 3 (")
	brokers[0].Kill()
	m.Append(m.UserConfig("alice"), "plugin.nats.pool.1.port = "+cluster.Ports[1])
	m.StartNode(node3).AwaitOutput("caught up with bundle 3")
}
