//go:build unix

// Package watch_test follows the broker's feed across reconnections and restarts.
package watch_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// A feed is a running mco watch --json.
type feed struct {
	t *testing.T
	*fleettest.Process
}

func watch(t *testing.T, f *fleettest.Fleet, user string, flags ...string) feed {
	t.Helper()
	defer func(before string) { f.User = before }(f.User)
	f.User = user
	p := f.StartMCO(append([]string{"watch", "--json"}, flags...)...)
	p.AwaitOutput("Watching")
	return feed{t, p}
}

// watchAfterJoin watches a fleet whose one node is up. The roster may list a node before its event is stored.
func watchAfterJoin(t *testing.T, f *fleettest.Fleet, user string) feed {
	t.Helper()
	earlier := watch(t, f, user, "--from", "oldest")
	defer earlier.Stop()
	earlier.expect(first1)
	return watch(t, f, user)
}

func (w feed) events() (events []client.Event) {
	w.t.Helper()
	for line := range strings.Lines(w.Stdout()) {
		if strings.HasSuffix(line, "\n") {
			var e client.Event
			fleettest.Check(w.t, json.Unmarshal([]byte(line), &e))
			events = append(events, e)
		}
	}
	return events
}

// expect waits for as many events as it is given, and compares them.
func (w feed) expect(want ...string) []client.Event {
	w.t.Helper()
	fleettest.Eventually(w.t, fmt.Sprintf("the feed has %q", want), func() bool { return len(w.events()) >= len(want) })
	events := w.events()
	var got []string
	for _, e := range events {
		about := e.Identity + " " + string(e.Arrival)
		if e.Job != nil {
			about = e.Job.Caller + " " + string(e.Job.State)
		}
		got = append(got, strings.TrimSpace(e.Type+" "+about))
		if e.Position == "" {
			w.t.Errorf("an event has no position: %+v", e)
		}
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("the feed has %q, want %q", got, want)
	}
	return events
}

func call(f *fleettest.Fleet) {
	f.MCO("rpc", "rpcutil", "get_fact", "fact=role", "-I", "node1.lab").Expect(0)
}

const (
	first1, return1, left1 = "joined node1.lab first", "joined node1.lab return", "left node1.lab"
	first2, left2          = "joined node2.lab first", "left node2.lab"
	started, finished      = "started cert=alice", "finished cert=alice"
)

func TestWatchGoesOnAfterItsLinkWasCut(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--user", "alice", "--user", "bob")
	f.StartBroker()
	link := f.Link(f.UserConfig("bob"))
	alice, bob := watch(t, f, "alice"), watch(t, f, "bob")
	f.StartNode("node1.lab")
	bob.expect(first1)

	link.Cut()
	f.StartNode("node2.lab")
	f.AwaitOnline(f.Names...)
	call(f)
	f.Nodes["node2.lab"].Stop()
	f.AwaitOnline("node1.lab")
	f.MCO("nodes", "forget", "node2.lab").Expect(0)
	alice.expect(first1, first2, started, finished, left2, "forgotten node2.lab")
	bob.expect(first1)
	link.Restore()

	f.User = "bob"
	call(f)
	bob.expect(first1, first2, left2, "forgotten node2.lab", "started cert=bob", "finished cert=bob")
}

func TestWatchGoesOnAfterTheBrokerRestarts(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--user", "alice")
	f.StartBroker()
	link := f.LinkedUser("linked")
	w := watch(t, f, "linked")
	f.StartNode("node1.lab")
	f.AwaitOnline("node1.lab")
	f.StartNode("node2.lab")
	w.expect(first1, first2)

	link.Cut()
	call(f)
	f.Broker.Stop()
	f.Nodes["node2.lab"].Stop()
	f.StartBroker()
	f.AwaitOnline("node1.lab")
	link.Restore()
	// The broker never saw node2 disconnect, and reports it once it has stopped waiting for it.
	w.expect(first1, first2, started, finished, return1, left2)

	f.Broker.Kill()
	f.StartBroker()
	w.expect(first1, first2, started, finished, return1, left2, "gap", return1)

	// This broker stops while it waits for node1, and the next does not know of that.
	f.Broker.Stop()
	f.Nodes["node1.lab"].Stop()
	f.StartBroker()
	f.Broker.Stop()
	f.StartBroker()
	w.expect(first1, first2, started, finished, return1, left2, "gap", return1, "gap")
}

func TestAScriptGoesOnFromAnyPosition(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--user", "alice")
	call(f)
	call(f)
	want := []string{first1, started, finished, started, finished}
	events := watch(t, f, "alice", "--from", "oldest").expect(want...)

	// A position also holds in a store that was restored from a backup.
	backup := filepath.Join(f.Dir, "backup")
	f.Run("mcod", "broker", "backup", backup, "--config", f.BrokerConfig()).Expect(0)
	f.Nodes["node1.lab"].Stop()
	afterBackup := watch(t, f, "alice", "--from", string(events[4].Position)).expect(left1)
	f.Broker.Stop()
	fleettest.Check(t, os.RemoveAll(filepath.Join(f.Dir, "state")))
	f.Run("mcod", "broker", "restore", backup, "--config", f.BrokerConfig()).Expect(0)
	f.StartBroker()
	f.StartNode("node1.lab")
	want = append(want, "gap", return1)
	for i, e := range events {
		watch(t, f, "alice", "--from", string(e.Position)).expect(want[i+1:]...)
	}
	watch(t, f, "alice", "--from", string(afterBackup[0].Position)).expect("gap", "gap", return1)

	f.MCO("watch", "--from", "12").Expect(1, `"12" is not the position of an event`)
	f.MCO("watch", "--from", "").Expect(1, "it is empty")
	text := f.StartMCO("watch", "--from", "oldest")
	text.AwaitOutput("joined     node1.lab (first time)\n")
	text.AwaitOutput("joined     node1.lab\n")
}

func TestAPositionThatIsNoLongerKeptGivesAGap(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--user", "alice")
	f.Append(f.BrokerConfig(), "broker.events.max_age = 1s")
	f.StartBroker()
	live := watch(t, f, "alice")
	f.StartNode("node1.lab")
	live.expect(first1)
	call(f)
	live.expect(first1, started, finished)
	f.Nodes["node1.lab"].Stop()
	events := live.expect(first1, started, finished, left1)
	fleettest.Eventually(t, "the old events are dropped", func() bool {
		w := watch(t, f, "alice", "--from", "oldest")
		defer w.Stop()
		w.AwaitOutput(`"left"`)
		return len(w.events()) == 1
	})

	late := watch(t, f, "alice", "--from", string(events[0].Position))
	gap := late.expect("gap", left1)[0]
	late.AwaitOutput("events may be missing: the position " + string(events[0].Position))
	watch(t, f, "alice", "--from", string(gap.Position)).expect(left1)
	// Whoever saw the last event has missed nothing, however long ago that was.
	current := watch(t, f, "alice", "--from", string(events[3].Position))
	f.StartNode("node1.lab")
	current.expect(return1)
}

func TestWatchGoesOnAtAnotherBroker(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--user", "alice")
	cluster := f.Cluster()
	cluster.Join()
	var brokers [3]*fleettest.Process
	for i := range brokers {
		brokers[i] = cluster.Launch(i)
	}
	for _, b := range brokers {
		b.AwaitOutput("the cluster's store is open")
	}
	f.Append(f.UserConfig("alice"), "plugin.nats.pool.1.port = "+cluster.Ports[1])
	f.Append(f.NodeFile("node1.lab", "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[1])
	f.Append(f.NodeFile("node2.lab", "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[2])
	link := f.LinkedUser("linked", cluster.Ports[0], cluster.Ports[2])
	f.Append(f.UserConfig("linked"), "plugin.nats.randomize = false")
	w := watch(t, f, "linked")
	f.StartNode("node1.lab")
	w.expect(first1)

	link.Cut()
	brokers[0].Kill()
	witness := watch(t, f, "alice", "--from", "oldest")
	witness.expect(first1, "gap")
	f.StartNode("node2.lab")
	witness.expect(first1, "gap", first2)
	call(f)
	link.Restore()
	w.expect(first1, "gap", first2, started, finished)
	f.Nodes["node2.lab"].Stop()
	want := []string{first1, "gap", first2, started, finished, left2}
	samePosition := func(a, b client.Event) bool { return a.Position == b.Position }
	if !slices.EqualFunc(w.expect(want...), witness.expect(want...), samePosition) {
		t.Errorf("two brokers give different positions:\n%s\n%s", w.Stdout(), witness.Stdout())
	}

	// Without a majority nothing can be stored, but a new watcher still sees what happens.
	brokers[2].Kill()
	var unstored feed
	fleettest.Eventually(t, "a watcher starts without the store", func() bool {
		unstored = watch(t, f, "alice")
		return strings.Contains(unstored.Stderr(), "events have no positions")
	})
	f.Nodes["node1.lab"].Stop()
	unstored.AwaitOutput(`"type":"left","identity":"node1.lab"`)
	cluster.Launch(0)
	w.AwaitOutput(`"type":"left","identity":"node1.lab"`)
	fleettest.Eventually(t, "the second loss leaves a gap", func() bool { return strings.Count(w.Stdout(), `"gap"`) > 1 })
}

func TestAJobWhoseQueuedRequestExpiresEndsOnce(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--user", "alice")
	f.Nodes["node1.lab"].Stop()
	w := watch(t, f, "alice", "--from", "oldest")
	w.expect(first1, left1)
	f.MCO("rpc", "rpcutil", "ping", "-I", "node1.lab", "--queue", "3s").Expect(2)
	end := w.expect(first1, left1, started, finished)[3]
	if end.Job.Counts[client.Down] != 1 || end.Time.Sub(end.Job.Started) < time.Second {
		t.Errorf("the job ended as %+v", end.Job)
	}
	f.MCO("jobs", "list").Expect(0)
	f.StartNode("node1.lab")
	w.expect(first1, left1, started, finished, return1)
}

func TestARunHasEventsOfItsOwn(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--user", "alice", "--user", "bob", "--agents", "shell")
	alice, bob := watchAfterJoin(t, f, "alice"), watchAfterJoin(t, f, "bob")
	playbook := func(command string) string {
		path := filepath.Join(t.TempDir(), "play.yaml")
		text := "version: 1\nnodes:\n  one: {identities: [node1.lab]}\nsteps:\n" +
			"  - {name: work, nodes: one, action: shell.run, inputs: {command: " + command + "}}\n"
		fleettest.Check(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	f.User = "alice"
	f.MCO("playbook", "run", playbook("id")).Expect(0)
	want := []string{started + " running", started, finished, finished + " finished"}
	alice.expect(want...)

	command, awaitBegun, release := heldCommand(t)
	doomed := f.StartMCO("playbook", "run", playbook(command))
	awaitBegun()
	doomed.Kill()
	want = append(want, started+" running", started, finished+" abandoned")
	alice.expect(want...)
	release()
	alice.expect(append(want, finished)...)

	f.MCO("jobs", "list").Expect(0)
	f.Nodes["node1.lab"].Stop()
	alice.expect(append(want, finished, left1)...)
	bob.expect(left1)
}

// heldCommand returns a command that runs until it is released, or the test ends.
func heldCommand(t *testing.T) (command string, awaitBegun, release func()) {
	mark := filepath.Join(t.TempDir(), "mark")
	awaitBegun = func() {
		fleettest.Eventually(t, "the command has begun", func() bool {
			_, err := os.Stat(mark)
			return err == nil
		})
	}
	release = func() { fleettest.Check(t, os.Remove(mark)) }
	return "touch " + mark + "; while test -e " + mark + "; do sleep 0.2; done", awaitBegun, release
}

func TestAJobWhoseClientAndNodeDieHasAnEnd(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--user", "alice", "--agents", "shell")
	w := watchAfterJoin(t, f, "alice")
	command, awaitBegun, _ := heldCommand(t)
	f.User = "alice"
	doomed := f.StartMCO("rpc", "shell", "run", "command="+command, "--all", "--timeout", "5")
	awaitBegun()
	doomed.Kill()
	f.Nodes["node1.lab"].Kill()
	end := w.expect(started, left1, finished)[2]
	if end.Job.Counts[client.Silent] != 1 {
		t.Errorf("the job ended as %+v", end.Job)
	}
}

func TestAnOperatorsWatchMakesTheBrokerLogNoError(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--user", "alice", "--user", "bob")
	link := f.Link(f.UserConfig("bob"))
	f.StartAll()
	w := watchAfterJoin(t, f, "bob")
	link.Cut()
	link.Restore()
	f.Nodes["node1.lab"].Stop()
	w.expect(left1)
	w.Stop()
	broker := f.Broker.Stop()
	if log := broker.Stdout + broker.Stderr; strings.Contains(log, "Violation") {
		t.Errorf("the broker has logged a refusal: %s", log)
	}
}
