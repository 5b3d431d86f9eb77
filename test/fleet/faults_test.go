//go:build unix

// Package fleet_test runs the main job on a broker and nodes that are separate
// processes, and breaks them.
package fleet_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

const node1, node2, node3 = "node1.lab", "node2.lab", "node3.lab"

type outcomes = map[string]client.Outcome

func ping(f *fleettest.Fleet, flags ...string) fleettest.Result {
	return f.MCO(append([]string{"rpc", "rpcutil", "ping", "--json"}, flags...)...)
}

func TestEveryNodeIsAccountedFor(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "3")
	ping(f).Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK, node3: client.OK})

	f.Nodes[node2].Kill()
	f.AwaitOnline(node1, node3)
	// With so long a timeout, a client that waited for it would fail the test.
	ping(f, "--timeout", "3600").Expect(2).
		ExpectOutcomes(outcomes{node1: client.OK, node2: client.Down, node3: client.OK})
	f.MCO("ping").Expect(2, node2, "down")
	ping(f, "--online").Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node3: client.OK})

	f.Nodes[node3].Signal(syscall.SIGSTOP)
	ping(f, "-I", node2, "-I", node3, "--timeout", "1").Expect(3).
		ExpectOutcomes(outcomes{node2: client.Down, node3: client.Silent})
	f.Nodes[node3].Signal(syscall.SIGCONT)

	f.Broker.Kill()
	if r := ping(f).Expect(1, f.Address()); strings.TrimSpace(r.Stdout) != "[]" {
		t.Errorf("with no broker: %v", r)
	}
	f.StartBroker()
	f.AwaitOnline(node1, node3)
	ping(f).Expect(2).ExpectOutcomes(outcomes{node1: client.OK, node2: client.Down, node3: client.OK})

	f.MCO("nodes", "forget", node2).Expect(0)
	ping(f).Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node3: client.OK})
}

func TestTargetThatDiesMidCallIsSilentBeforeTheTimeout(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	call := f.StartMCO("rpc", "shell", "run", "command=echo started; exec sleep 20", "--all", "--json", "--timeout",
		"3600")
	fleettest.Eventually(t, "the action is audited",
		func() bool { return strings.Contains(fleettest.Read(t, f.NodeFile(node1, "audit.log")), "started") })
	f.Nodes[node1].Kill()
	call.Wait().Expect(3, "disconnected").ExpectOutcomes(outcomes{node1: client.Silent})
}

func TestDaemonLifeCycle(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell")
	f.Append(f.NodeFile(node2, "server.cfg"), "ephemeral = true")
	f.StartNode(node1).AwaitOutput("cannot connect")
	f.StartNode(node2)
	f.StartBroker()
	f.AwaitOnline(node1, node2)
	f.Run("mcod", "--config", f.NodeFile(node1, "server.cfg")).Expect(1, "already running")

	call := f.StartMCO("shell", "run", "--tail", "-I", node1, "echo started; exec sleep 600")
	call.AwaitOutput("started")
	f.Nodes[node1].Stop().Expect(0, "the action goes on")

	f.Nodes[node2].Stop().Expect(0)
	f.AwaitOnline()
	ping(f).Expect(3).ExpectOutcomes(outcomes{node1: client.Down})
}

func TestClonesNeverBothRun(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	clone := f.NodeFile(node1, "clone.cfg")
	f.Append(clone, fleettest.Read(t, f.NodeFile(node1, "server.cfg")), "statedir = clone")
	fleettest.Start(t, f.Command("mcod", "--config", clone))
	fleettest.Eventually(t, "the clone is reported",
		func() bool { return strings.Contains(ping(f).Stderr, "2 connected nodes have the identity") })

	marker := f.NodeFile(node1, "marker")
	f.MCO("rpc", "shell", "run", "--all", "command=echo ran >>"+marker).Expect(0)
	f.MCO("rpc", "shell", "run", "--all", "--dm", "mc", "command=echo ran >>"+marker).Expect(0, "2 connected nodes")
	if got := fleettest.Read(t, marker); got != "ran\nran\n" {
		t.Errorf("two calls left %q", got)
	}
}

func TestPoolFailsOver(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	// The first of the pool accepts connections, and then says nothing.
	unresponsive, err := net.Listen("tcp", "127.0.0.1:0")
	fleettest.Check(t, err)
	defer unresponsive.Close()
	_, port, err := net.SplitHostPort(f.Address())
	fleettest.Check(t, err)
	for _, file := range []string{f.NodeFile(node1, "server.cfg"), f.UserConfig(f.User)} {
		f.Append(file, fmt.Sprint("plugin.nats.pool.1.port = ", unresponsive.Addr().(*net.TCPAddr).Port),
			"plugin.nats.pool.2.host = 127.0.0.1", "plugin.nats.pool.2.port = "+port)
	}
	f.StartAll()
	ping(f).Expect(0).ExpectOutcomes(outcomes{node1: client.OK})
	f.Broker.Kill()
	ping(f).Expect(1, unresponsive.Addr().String(), f.Address())
}

func TestChangesNeedNoRestart(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2")
	f.Append(f.NodeFile(node2, "server.cfg"), "collectives = mcollective, eu")
	f.StartAll()
	ping(f, "-T", "eu").Expect(0).ExpectOutcomes(outcomes{node2: client.OK})

	f.Append(f.NodeFile(node1, "facts.yaml"), "colour: red")
	fleettest.Eventually(t, "the new fact is found",
		func() bool { return f.MCO("find", "-F", "colour=red").Stdout == node1+"\n" })
	f.Append(f.NodeFile(node1, "facts.yaml"), "half: [")
	f.Nodes[node1].AwaitOutput("facts.yaml")
	ping(f, "-F", "colour=red").Expect(0).ExpectOutcomes(outcomes{node1: client.OK})

	policy := f.NodeFile(node1, "policies", "rpcutil.policy")
	f.Append(policy, "alow\t*\t*\t*\t*")
	ping(f).Expect(2, policy+":3").ExpectOutcomes(outcomes{node1: client.Denied, node2: client.OK})
	f.MCO("ping").Expect(0)

	audit := f.NodeFile(node2, "audit.log")
	fleettest.Check(t, os.Rename(audit, audit+".1"))
	fleettest.Check(t, os.Mkdir(audit, 0o700))
	ping(f, "-I", node2).Expect(2, audit).ExpectOutcomes(outcomes{node2: client.Denied})
	fleettest.Check(t, os.Remove(audit))
	ping(f, "-I", node2).Expect(0)
	got := fleettest.Read(t, audit)
	if strings.Count(got, "\n") != 2 || !strings.Contains(got, `"caller":"cert=operator"`) {
		t.Errorf("after rotation the audit log holds %s", got)
	}
}

func TestEmbeddedBroker(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2")
	// The first node takes the broker's settings, and names no broker itself.
	lines := []string{"broker.embedded = true"}
	for line := range strings.Lines(fleettest.Read(t, f.BrokerConfig()) + fleettest.Read(t, f.NodeFile(node1, "server.cfg"))) {
		if !strings.HasPrefix(line, "plugin.nats.pool") {
			lines = append(lines, line)
		}
	}
	fleettest.Check(t, os.Remove(f.NodeFile(node1, "server.cfg")))
	f.Append(f.NodeFile(node1, "server.cfg"), lines...)
	f.StartNode(node1)
	f.StartNode(node2)
	f.AwaitOnline(node1, node2)
	ping(f).Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK})
	f.Nodes[node1].Stop().Expect(0)
}

func TestLab(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2")
	f.Append(f.NodeFile(node2, "facts.yaml"), "edited: yes")
	f.Run("mcod", "lab", "--dir", f.Dir, "--agents", "process", "--", "sh", "-c", "mco find -F edited=yes -A process; exit 7").
		Expect(7, node2)
	f.Run("mcod", "lab", "--dir", f.Dir, "--security", "psk").Expect(1, "uses x509")

	// Past the limit on open files, the nodes are spread over processes.
	r := f.Run("mcod", "lab", "--nodes", "1", "--", "sh", "-c", "ulimit -n 500; mcod lab --nodes 60 -- mco find").
		Expect(0)
	if got := strings.Count(r.Stdout, ".lab\n"); got != 60 {
		t.Errorf("%d of 60 nodes were found", got)
	}
	f.Run("mcod", "lab", "--nodes", "1", "--", "sh", "-c", "ulimit -n 80; mcod lab --nodes 61 -- mco find").
		Expect(1, "room for 60 nodes, not 61")
}

func TestALabWithFixedFilesIgnoresAChangedFact(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2")
	f.StartBroker()
	f.StartShard("1/2", "--fixed-files").AwaitOutput("have joined")
	f.StartShard("2/2").AwaitOutput("have joined")
	f.Append(f.NodeFile(node1, "facts.yaml"), "first: yes")
	// By the time that node2 has noticed three changes in turn, node1 would have looked too.
	for _, fact := range []string{"first", "second", "third"} {
		f.Append(f.NodeFile(node2, "facts.yaml"), fact+": yes")
		fleettest.Eventually(t, "node2 has the fact",
			func() bool { return strings.Contains(f.MCO("find", "-F", fact+"=yes").Stdout, node2) })
	}
	if found := f.MCO("find", "-F", "first=yes").Expect(0).Stdout; strings.Contains(found, node1) {
		t.Errorf("node1 has read its facts again:\n%s", found)
	}
}
