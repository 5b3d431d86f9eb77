//go:build unix

package bundles_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestTheManual(t *testing.T) { underEachProvider(t, walkTheManual) }

func walkTheManual(t *testing.T, security string) {
	m := newTeam(t, security, "4")
	m.start(node1, node2, node3)
	bobsCall := func() fleettest.Result { return m.as("bob", "rpc", "rpcutil", "get_fact", "fact=role", "--online") }

	// Push.
	m.MCO("bundle", "check", m.bundle).Expect(0, m.shown("The bundle is valid: 2 files"))
	m.push("alice").Expect(1, "there is no filter")
	m.push("bob", "--all").Expect(2, "3 denied")
	m.push("alice", "--all", "--dry-run").Expect(0, "would run on 3 of 3")
	m.push("alice", "--all", "--noop").Expect(0, "would install")
	m.MCO("bundle", "status").Expect(0, "no bundle  (3 nodes)")
	m.push("alice", "--all").Expect(0, "Current: bundle 1 (")
	bobsCall().Expect(2, "3 denied")

	rule := "allow\t" + m.id("bob") + "\tget_fact\tinput('fact').value=role\n"
	m.write("policies/rpcutil.policy", append(m.allowing("alice"), rule...))
	m.MCO("bundle", "diff", m.bundle).Expect(0, m.shown("from bundle 1 ("), m.shown("would update 1"), "+"+rule)
	m.push("alice", "--all", "--canary", "1", "--reason", "Let bob read roles").
		Expect(0, "(3 nodes)", m.shown("    installed\n"), m.shown("Current: bundle 2 ("))
	bobsCall().Expect(0)
	m.push("alice", "--all").Expect(0, m.shown("no change"), "Current: bundle 2 (")
	m.MCO("bundle", "status", "--history").Expect(0, "replaced", "Let bob read roles", "3 nodes: 0 behind")

	// Break.
	m.write("policies/rpcutil.policy", []byte(strings.ReplaceAll(string(m.allowing("alice")), "\t", " ")))
	m.MCO("bundle", "check", m.bundle).Expect(1, m.shown("policies/rpcutil.policy:2: "), m.shown("not valid: 1 error"))
	m.push("alice", "--all").Expect(1, "policies/rpcutil.policy:2: ")
	m.write("policies/rpcutil.policy", m.allowing("alice"))
	m.write("policies/bundle.policy", m.allowing("bob"))
	m.push("alice", "--all").Expect(2, "3 failed", m.shown("it would lock out its sender"))
	m.MCO("bundle", "status").Expect(0, "bundle 2 (")
	bobsCall().Expect(0)

	// Roll back. The refused push took the serial 3.
	m.MCO("bundle", "rollback", "--all").Expect(0, m.shown("Rolling back to bundle 1 ("), "Current: bundle 4 (")
	bobsCall().Expect(2, "3 denied")

	// A node misses three bundles, and only the first of them lets bob push.
	m.Nodes[node3].Stop()
	m.AwaitOnline(node1, node2)
	m.write("policies/bundle.policy", m.allowing("alice", "bob"))
	m.push("alice", "--all").Expect(2, "1 down", "Current: bundle 5 (")
	m.write("policies/bundle.policy", m.allowing("bob"))
	m.as("bob", "bundle", "diff", m.bundle, "-I", node1).Expect(0, "-allow\t"+m.id("alice"))
	m.as("carol", "bundle", "diff", m.bundle, "-I", node1).Expect(2, "only its pusher")
	m.push("bob", "--all", "--online").Expect(0, "Current: bundle 6 (")
	m.write("policies/rpcutil.policy", m.allowing("bob"))
	m.push("bob", "--all", "--online").Expect(0, "Current: bundle 7 (")
	m.MCO("bundle", "status").Expect(2, "behind bundle 7: it is down\n    "+node3, m.shown("3 nodes: 1 behind"))
	m.push("alice", "--all", "--online").Expect(2, "2 denied")
	m.Broker.Stop()
	m.StartBroker()
	m.StartNode(node3)
	m.awaitSerial(7, 3)

	// Nodes join later, with policies that know nothing of bob.
	m.StartNode(node4)
	nodes := 4
	if security == "x509" {
		dir, token := filepath.Join(t.TempDir(), "late"), strings.TrimSpace(m.MCO("token", "create").Expect(0).Stdout)
		m.Run("mcod", "join", token, "--identity", "late.lab", "--dir", dir).Expect(0)
		fleettest.Start(t, m.Command("mcod", "--config", filepath.Join(dir, "server.cfg")))
		nodes++
	}
	m.awaitSerial(7, nodes)
	bobsCall().Expect(0, node3, node4)
	m.as("alice", "rpc", "rpcutil", "ping", "-I", node4).Expect(2, "1 denied")

	// Content that another caller signed takes a word.
	rollback := []string{"bundle", "rollback", "5", "--all"}
	m.as("bob", rollback...).Expect(1, "add --signer "+m.id("alice"))
	m.as("bob", append(rollback, "--signer", m.id("alice"))...).Expect(0, "Current: bundle 8 (")
	m.as("alice", "rpc", "rpcutil", "ping").Expect(0)
}

func TestOfTwoPushesFromOneSerialOneWins(t *testing.T) {
	underEachProvider(t, func(t *testing.T, security string) {
		m := newTeam(t, security, "3")
		m.start(m.Names...)
		m.write("policies/bundle.policy", m.allowing("alice", "bob"))
		m.push("alice", "--all").Expect(0)
		expectOneWinner(m, m.prepare("alice", ""), m.prepare("bob", ""))
	})
}

// prepare signs a push of content that names a user. broker, unless empty, is the port to connect to.
func (m *team) prepare(user, broker string) *client.Plan {
	m.t.Helper()
	m.write("data/pusher.yaml", []byte("name: "+user+"\n"))
	b, err := client.ReadBundle(m.bundle)
	fleettest.Check(m.t, err)
	opts := client.Options{ConfigFile: m.UserConfig(user)}
	if broker != "" {
		opts.Settings = map[string]string{"plugin.nats.pool.1.port": broker}
	}
	c, err := client.Connect(m.t.Context(), opts)
	fleettest.Check(m.t, err)
	m.t.Cleanup(c.Close)
	req := b.Push(client.PushOptions{})
	req.All = true
	plan, err := c.Prepare(m.t.Context(), req)
	fleettest.Check(m.t, err)
	return plan
}

// expectOneWinner runs two pushes at once, on nodes that have bundle 1.
func expectOneWinner(m *team, plans ...*client.Plan) {
	type ending struct {
		client.Summary
		err error
	}
	endings := make(chan ending)
	for _, plan := range plans {
		go func() {
			summary, err := plan.Run(m.t.Context(), client.Observer{})
			endings <- ending{summary, err}
		}()
	}
	winner, loser := <-endings, <-endings
	if loser.Counts[client.OK] > 0 {
		winner, loser = loser, winner
	}
	if winner.Counts[client.OK] != len(m.Names) || !winner.Push.Current || loser.Counts[client.OK] > 0 {
		m.t.Fatalf("one push ended as %+v, and the other as %+v", winner, loser)
	}
	if loser.err != nil && !strings.Contains(loser.err.Error(), m.shown("another push came first")) {
		m.t.Errorf("the loser got %v", loser.err)
	}
	m.awaitSerial(2, len(m.Names))
	for _, n := range m.status().Nodes {
		if n.Digest != winner.Push.Digest {
			m.t.Errorf("%s has %s, and the winner pushed %s", n.Identity, n.Digest, winner.Push.Digest)
		}
	}
}
