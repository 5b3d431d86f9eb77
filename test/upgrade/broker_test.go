//go:build upgrade && linux

package upgrade_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// A brokerState describes what fillBroker stored.
type brokerState struct {
	finishedJob, queuedJob string
	queuedRuns             *fleettest.Mark
	// token admits two nodes, and has been used once.
	token    string
	listings []listing
}

// A listing is what a command of the last release printed about the stored state.
type listing struct {
	args   []string
	result fleettest.Result
}

// fillBroker starts the nodes and stores something of each kind in the running
// broker. It leaves node2 revoked, and node3 down with a request queued for it.
func (f *fleet) fillBroker() brokerState {
	f.Append(f.NodeFile(node3, "facts.yaml"), "rack: r17")
	f.Append(f.NodeFile(node3, "classes.txt"), "role::archive")
	f.startNodes(f.Names...)

	s := brokerState{queuedRuns: f.Mark()}
	f.MCO("rpc", "shell", "run", "command=echo stored reply", "-I", node1, "-I", node2).Expect(0)
	s.finishedJob = f.newestJob()
	f.MCO("jobs", "watch", s.finishedJob).Expect(0)

	f.stopNode(node3)
	f.MCO(s.queuedRuns.Call("-I", node3, "--queue", "1h")...).Expect(2, "1 queued")
	s.queuedJob = f.newestJob()

	s.token = strings.TrimSpace(f.MCO("token", "create", "--identity", "joiner*", "--uses", "2").Expect(0).Stdout)
	f.join(s.token, "joiner1").Expect(0, "Joined")

	f.stopNode(node2)
	f.MCO("cert", "revoke", node2, "--yes").Expect(0)

	// mco cert list shows the lab's own certificates only while their nodes are
	// connected, and a broker stores nothing about them.
	for _, identity := range f.Names {
		if f.Nodes[identity].Running() {
			f.stopNode(identity)
			defer f.startNodes(identity)
		}
	}
	for _, args := range [][]string{
		{"jobs", "list", "--json", "--limit", "1000"},
		{"jobs", "show", "--json", s.finishedJob},
		{"token", "list", "--json"},
		{"cert", "list", "--json"},
	} {
		s.listings = append(s.listings, listing{args, f.MCO(args...).Expect(0)})
	}
	return s
}

// expectBrokerState checks that the running broker lists all that fillBroker stored.
func (f *fleet) expectBrokerState(s brokerState) {
	f.t.Helper()
	for _, before := range s.listings {
		expectNothingLost(f.t, before.result, f.MCO(before.args...).Expect(0))
	}
	f.MCO("nodes", "list", "--json", "--down", "-F", "rack=r17", "-C", "role::archive").
		Expect(0, node3, `"agents":["rpcutil","shell"]`, `"collectives":["mcollective"]`)
	f.MCO("jobs", "show", s.finishedJob, "--json").
		Expect(0, `"stdout":"stored reply\n"`).ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK})
	f.MCO("jobs", "show", s.queuedJob, "--json").Expect(2).ExpectOutcomes(outcomes{node3: client.Queued})
	f.MCO("token", "list", "--json").Expect(0, `"joiner*"`, `"used":1`)
	f.MCO("cert", "list", "--json").Expect(0, `"joiner1"`, `"revoked"`)
}

// expectEnrolmentEnforced checks that the token has one use left, and that the
// broker refuses the revoked node.
func (f *fleet) expectEnrolmentEnforced(s brokerState, brokers ...*fleettest.Process) {
	f.t.Helper()
	f.join(s.token, "joiner2").Expect(0, "Joined")
	f.join(s.token, "joiner3").Expect(1, "used up")

	revoked := f.StartNode(node2)
	fleettest.Eventually(f.t, "a broker refuses the revoked node", func() bool {
		return slices.ContainsFunc(brokers, func(broker *fleettest.Process) bool {
			return strings.Contains(broker.Stderr(), "has been revoked")
		})
	})
	f.awaitConnected(false, node2)
	revoked.Kill()
}

// expectQueuedJobRuns starts node3, and checks that it runs its queued request once.
func (f *fleet) expectQueuedJobRuns(s brokerState) {
	f.t.Helper()
	f.startNodes(node3)
	f.MCO("jobs", "watch", s.queuedJob, "--json").Expect(0).ExpectOutcomes(outcomes{node3: client.OK})
	s.queuedRuns.Expect(node3)
}

func TestABrokersStoreOpens(t *testing.T) {
	f := newFleet(t, 3, "shell")
	f.StartBroker()
	s := f.fillBroker()
	// A broker that stops also stores when each node was last connected.
	downNodes := f.MCO("nodes", "list", "--down", "--json").Expect(0, node2, node3, `"since"`)
	f.Broker.Stop().Expect(0)

	f.Bin = f.newBin
	f.StartBroker()
	expectNothingLost(t, downNodes, f.MCO("nodes", "list", "--down", "--json").Expect(0))
	f.expectBrokerState(s)
	f.expectEnrolmentEnforced(s, f.Broker)
	f.expectQueuedJobRuns(s)
}

// The backup still has a request queued that node3 has run since. Only the node's
// journal, which the last release wrote, keeps it from running again.
func TestABackupIsRestored(t *testing.T) {
	f := newFleet(t, 3, "shell")
	f.StartBroker()
	s := f.fillBroker()
	backup := filepath.Join(f.Dir, "backup")
	f.Run("mcod", "broker", "backup", backup, "--config", f.BrokerConfig()).Expect(0)
	f.expectQueuedJobRuns(s)
	f.stopNode(node3)
	f.stopNode(node1) // A running node would give the broker the revocations again.
	f.Broker.Stop().Expect(0)
	fleettest.Check(t, os.RemoveAll(filepath.Join(f.Dir, "state")))

	f.Bin = f.newBin
	f.Run("mcod", "broker", "restore", backup, "--config", f.BrokerConfig()).Expect(0)
	f.StartBroker()
	f.expectBrokerState(s)
	f.expectEnrolmentEnforced(s, f.Broker)

	// A node is given its oldest queued request first.
	f.MCO("rpc", "shell", "run", "command=true", "-I", node3, "--queue", "1h").Expect(2, "1 queued")
	laterJob := f.newestJob()
	f.startNodes(node3)
	f.MCO("jobs", "watch", laterJob).Expect(0)
	f.stopNode(node3)
	s.queuedRuns.Expect(node3)
}
