//go:build unix

// Package jobs_test runs stored jobs, queues and locks on a broker and nodes in
// separate processes, through their faults.
package jobs_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

const one, two, three = "node1.lab", "node2.lab", "node3.lab"

type outcomes = map[string]client.Outcome

func up(t *testing.T, nodes string) *fleettest.Fleet {
	t.Parallel()
	return fleettest.Up(t, "--nodes", nodes, "--agents", "shell,filemgr")
}

func detach(f *fleettest.Fleet, args []string) (id string) {
	return strings.TrimSpace(f.MCO(append(args, "--detach")...).Expect(0).Stdout)
}

func TestScripts(t *testing.T) {
	t.Parallel()
	fleettest.Scripts(t, testscript.Params{})
}

func TestResultFinishedWhileTheBrokerWasAway(t *testing.T) {
	f := up(t, "2")
	m := f.Mark()
	id := detach(f, m.Hold("--all"))
	m.Await(one, two)
	f.MCO("jobs", "show", id).Expect(2, "2 running")

	f.Broker.Kill()
	m.Release()
	for _, node := range f.Names {
		fleettest.Eventually(t, "the action has ended", func() bool {
			audit, _ := os.ReadFile(f.NodeFile(node, "audit.log"))
			return bytes.Contains(audit, []byte(`"event":"result"`))
		})
	}
	f.Nodes[two].Stop() // Its result has to outlast its own restart too.
	f.StartBroker()
	f.StartNode(two)
	f.MCO("jobs", "watch", id, "--json").Expect(0).ExpectOutcomes(outcomes{one: client.OK, two: client.OK})
	m.Expect(one, two)
}

func TestWaitingClientOutlastsTheBroker(t *testing.T) {
	f := up(t, "2")
	m := f.Mark()
	call := f.StartMCO(m.Hold("--all", "--json")...)
	m.Await(one, two)
	f.Broker.Kill()
	m.Release()
	f.StartBroker()
	call.Wait().Expect(0).ExpectOutcomes(outcomes{one: client.OK, two: client.OK})
	m.Expect(one, two)
}

func TestResultsOutliveTheClient(t *testing.T) {
	f := up(t, "2")
	m := f.Mark()
	call := f.StartMCO(m.Hold("--all")...)
	m.Await(one, two)
	call.Kill()
	m.Release()
	f.MCO("jobs", "watch", f.NewestJob(), "--json").Expect(0).ExpectOutcomes(outcomes{one: client.OK, two: client.OK})
}

func TestInterruptedNodeSaysSoAndIsRetriedAlone(t *testing.T) {
	f := up(t, "2")
	m := f.Mark()
	id := detach(f, m.Hold("--all"))
	m.Await(one, two)
	f.Nodes[two].KillWithSupervisor()
	m.Release()
	f.StartNode(two)
	f.MCO("jobs", "watch", id, "--json").Expect(2, "interrupted").ExpectOutcomes(outcomes{one: client.OK, two: client.Failed})
	m.Expect(one, two)

	f.AwaitOnline(one, two)
	f.MCO("jobs", "retry", id, "--json").Expect(0).ExpectOutcomes(outcomes{two: client.OK})
	m.Expect(one, two, two)
	f.MCO("jobs", "retry", f.NewestJob()).Expect(1, "every target")
}

func TestQueuedRequestRunsOnceWhenItsNodeReturns(t *testing.T) {
	f := up(t, "3")
	f.Nodes[two].Kill()
	f.Nodes[three].Kill()
	f.AwaitOnline(one)
	queue := func(m *fleettest.Mark, life string) (id string) {
		f.MCO(m.Call("--all", "--queue", life, "--json")...).Expect(2).ExpectOutcomes(outcomes{one: client.OK, two: client.Queued, three: client.Queued})
		return f.NewestJob()
	}
	expiring, cancelled, kept := f.Mark(), f.Mark(), f.Mark()
	expiredID, cancelledID, keptID := queue(expiring, "3s"), queue(cancelled, "1h"), queue(kept, "1h")
	f.MCO("jobs", "cancel", cancelledID).Expect(0, "1 ok, 2 skipped, cancelled by operator")

	f.Broker.Kill()
	f.StartBroker()
	f.MCO("jobs", "watch", expiredID, "--json").Expect(2, "expired").ExpectOutcomes(outcomes{one: client.OK, two: client.Down, three: client.Down})
	f.MCO("jobs", "show", keptID, "--json").Expect(2).ExpectOutcomes(outcomes{one: client.OK, two: client.Queued, three: client.Queued})

	// The policy that counts is the one in force when the request runs.
	if err := os.WriteFile(f.NodeFile(three, "policies", "shell.policy"), []byte("policy default deny\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	f.StartNode(two)
	f.StartNode(three)
	f.MCO("jobs", "watch", keptID, "--json").Expect(2).ExpectOutcomes(outcomes{one: client.OK, two: client.OK, three: client.Denied})
	kept.Expect(one, two)

	// Queued requests run in order, so by a later one's end any repeat would show.
	f.Nodes[two].Kill()
	f.Broker.Kill()
	f.StartBroker()
	later := f.Mark()
	f.MCO(later.Call("-I", two, "--queue", "1h")...).Expect(2)
	f.StartNode(two)
	later.Await(two)
	kept.Expect(one, two)
	cancelled.Expect(one)
	expiring.Expect(one)
}

func TestQueuedRequestOfARevokedCallerDoesNotRun(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell", "--user", "admin", "--user", "leaver")
	f.Nodes[one].Kill()
	f.AwaitOnline()
	revoked, later := f.Mark(), f.Mark()
	f.User = "leaver"
	f.MCO(revoked.Call("--all", "--queue", "1h")...).Expect(2, "1 queued")
	f.User = "admin"
	f.MCO("cert", "revoke", "cert=leaver", "--yes").Expect(0)
	f.MCO(later.Call("--all", "--queue", "1h", "--dry-run")...).Expect(3, "It would be queued for 1 down target,")
	f.MCO(later.Call("--all", "--queue", "1h")...).Expect(2, "1 queued")
	f.StartNode(one)
	later.Await(one)
	revoked.Expect()
}

// JetStream's default limit of 1,000 consumers is the reason for this size.
func TestQueueForOverAThousandDownNodes(t *testing.T) {
	t.Parallel()
	const nodes = 1010
	f := fleettest.New(t, "--nodes", strconv.Itoa(nodes))
	lab := func(command ...string) fleettest.Result {
		return f.Run("mcod", append([]string{"lab", "--dir", f.Dir, "--"}, command...)...)
	}
	lab("true").Expect(0)
	f.StartBroker()
	f.MCO("rpc", "rpcutil", "ping", "--all", "--queue", "1h").Expect(2)
	f.MCO("jobs", "list").Expect(0, fmt.Sprint(nodes, " queued"))
	id := f.NewestJob()
	f.Broker.Kill()

	if ok := len(lab("mco", "jobs", "watch", id, "--json").Expect(0).Entries()); ok != nodes {
		t.Errorf("%d nodes are ok", ok)
	}
	for _, node := range f.Names {
		audit, _ := os.ReadFile(f.NodeFile(node, "audit.log"))
		if runs := bytes.Count(audit, []byte(`"event":"result"`)); runs != 1 {
			t.Fatalf("%s ran it %d times", node, runs)
		}
	}
}

func TestCancelStopsARollout(t *testing.T) {
	f := up(t, "3")
	m := f.Mark()
	call := f.StartMCO(m.Hold("--all", "--batch", "1", "--batch-sleep", "0", "--json")...)
	m.Await(one)
	id := f.NewestJob()
	f.MCO("jobs", "cancel", id).Expect(0)
	m.Release()
	want := outcomes{one: client.OK, two: client.Skipped, three: client.Skipped}
	call.Wait().Expect(2, "cancelled by operator").ExpectOutcomes(want)
	f.MCO("jobs", "show", id, "--json").Expect(2).ExpectOutcomes(want)
	m.Expect(one)
}

func TestLock(t *testing.T) {
	f := up(t, "1")
	first, second := f.Mark(), f.Mark()
	holder := f.StartMCO(first.Hold("--all", "--lock", "nightly")...)
	first.Await(one)
	held := fmt.Sprintf("held by cert=operator on control.lab (pid %d)", holder.PID())
	f.MCO(second.Call("--all", "--lock", "nightly")...).Expect(4, held)
	f.MCO("ping", "--lock", "another").Expect(0)
	f.MCO("ping", "--lock", "another").Expect(0) // It was released.

	f.Broker.Kill()
	f.StartBroker()
	f.AwaitOnline(one)
	f.MCO(second.Call("--all", "--lock", "nightly")...).Expect(4, held)
	second.Expect()

	holder.Signal(syscall.SIGKILL)
	first.Release()
	fleettest.Eventually(t, "the crashed holder's lock expires", func() bool { return f.MCO(second.Call("--all", "--lock", "nightly")...).Code == 0 })
	second.Expect(one)
}

func TestSensitiveInputsAreNeverStored(t *testing.T) {
	f := up(t, "1")
	const secret = "correct-horse-battery"
	path := filepath.Join(f.Dir, "missing", "file")
	put := []string{"rpc", "filemgr", "put", "file=" + path, "content=" + secret, "--all"}
	f.MCO(append(put, "--queue", "1h")...).Expect(1, "sensitive")
	f.MCO(append(put, "--detach")...).Expect(1, "sensitive")
	f.MCO(put...).Expect(2, "1 failed")
	id := f.NewestJob()
	f.MCO("jobs", "show", id).Expect(2, "content (sensitive, not stored)")
	f.MCO("jobs", "retry", id).Expect(1, "add content=VALUE")
	f.MCO("jobs", "retry", id, "content=x", "file=/elsewhere").Expect(1, `"file" is not one of the job's sensitive inputs`)

	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	f.MCO("jobs", "retry", id, "content="+secret).Expect(0)
	if got, _ := os.ReadFile(path); string(got) != secret {
		t.Errorf("the retry wrote %q", got)
	}
	f.Broker.Stop()
	stored := 0
	err := filepath.WalkDir(filepath.Join(f.Dir, "state"), func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		if holds(data, secret) {
			t.Errorf("%s holds the secret", path)
		}
		if holds(data, "missing/file") {
			stored++
		}
		return err
	})
	if err != nil || stored == 0 {
		t.Errorf("the search found no other input either: %v", err)
	}
}

// holds looks for text as it is, and in base64 at each alignment.
func holds(data []byte, text string) bool {
	for skip := range 3 {
		whole := text[skip:][:(len(text)-skip)/3*3]
		if bytes.Contains(data, base64.StdEncoding.AppendEncode(nil, []byte(whole))) {
			return true
		}
	}
	return bytes.Contains(data, []byte(text))
}
