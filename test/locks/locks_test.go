//go:build unix

// Package locks_test checks that runs under one lock never overlap, on a broker and
// nodes in separate processes.
package locks_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

const one, two = "node1.lab", "node2.lab"

func newFleet(t *testing.T, nodes string) *fleettest.Fleet {
	t.Parallel()
	return fleettest.New(t, "--nodes", nodes, "--agents", "shell")
}

// tryLock takes a lock and releases it. It exits 4 if the lock is held.
func tryLock(f *fleettest.Fleet, name string) fleettest.Result {
	return f.MCO("ping", "-I", one, "--lock", name)
}

func awaitFree(t *testing.T, f *fleettest.Fleet, name string) {
	t.Helper()
	fleettest.Eventually(t, "the lock "+name+" is free", func() bool { return tryLock(f, name).Code != 4 })
}

func TestALockIsHeldUntilItsActionEnds(t *testing.T) {
	f := newFleet(t, "1")
	f.StartAll()
	for name, c := range map[string]struct {
		flags  []string
		signal syscall.Signal
	}{
		"detach":  {flags: []string{"--detach"}},
		"timeout": {flags: []string{"--timeout", "1"}},
		"sigint":  {signal: syscall.SIGINT},
		"sigterm": {signal: syscall.SIGTERM},
		"sighup":  {signal: syscall.SIGHUP},
	} {
		m := f.Mark()
		holder := f.StartMCO(m.Hold(append(c.flags, "--all", "--lock", name)...)...)
		m.Await(one)
		if c.signal != 0 {
			holder.Signal(c.signal)
		}
		holder.Wait()
		job := f.NewestJob()
		tryLock(f, name).Expect(4, "its action has not ended on "+one)
		m.Release()
		fleettest.Eventually(t, "the job has its result", func() bool { return f.MCO("jobs", "show", job).Code == 0 })
		awaitFree(t, f, name)
	}
}

func TestALockIsFreeAsSoonAsItsRunEnds(t *testing.T) {
	f := newFleet(t, "2")
	f.StartAll()
	for range 5 {
		f.MCO("shell", "run", "true", "--all", "--lock", "deploy").Expect(0)
		f.MCO("shell", "run", "false", "--all", "--lock", "deploy").Expect(2)
	}
}

func TestALockOutlastsItsKilledHolderAndItsBroker(t *testing.T) {
	f := newFleet(t, "1")
	f.StartAll()
	busy, idle := f.Mark(), f.Mark()
	busyHolder := f.StartMCO(busy.Hold("--all", "--lock", "busy")...)
	busy.Await(one)
	tryLock(f, "busy").Expect(4, fmt.Sprintf("held by cert=operator on control.lab (pid %d)", busyHolder.PID()))
	busyHolder.Kill()

	// This holder dies later, so its lease ends later too.
	book := f.Dir + "/sleep.yaml"
	f.Append(book, "steps: [{sleep: 1h}]")
	idleHolder := f.StartMCO("playbook", "run", book, "--lock", "idle")
	idleHolder.AwaitOutput("sleeps")
	idleHolder.Kill()
	f.Broker.Kill()
	f.StartBroker()
	awaitFree(t, f, "idle")
	f.AwaitOnline(one)

	f.MCO(idle.Call("--all", "--lock", "busy")...).Expect(4, one)
	idle.Expect()
	busy.Release()
	awaitFree(t, f, "busy")
}

func TestADeadNodeKeepsALockOnlyForItsActionsLimit(t *testing.T) {
	f := newFleet(t, "2")
	f.StartAll()
	started := f.Dir + "/started"
	f.Append(started)
	command := "command=echo yes > " + started + "; sleep 2"
	holder := f.StartMCO("rpc", "shell", "run", command, "timeout=2", "-I", two, "--lock", "deploy")
	fleettest.Eventually(t, "the action runs", func() bool { return strings.Contains(fleettest.Read(t, started), "yes") })
	f.Nodes[two].Kill()
	holder.Wait().Expect(3)
	tryLock(f, "deploy").Expect(4, two)
	awaitFree(t, f, "deploy")
}

func TestAnAdministratorFreesTheLockOfADeadNode(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell", "--user", "admin", "--user", "alice")
	f.User = "alice"
	m := f.Mark()
	f.MCO(m.Hold("--all", "--lock", "deploy", "--detach")...).Expect(0)
	m.Await(one, two)
	f.Nodes[two].Kill()
	f.AwaitOnline(one)
	tryLock(f, "deploy").Expect(4, "has not ended on "+one+" "+two+",")
	f.MCO("lock", "free", "deploy", two).Expect(1, "only an administrator")

	f.User = "admin"
	f.MCO("lock", "free", "depoly", two).Expect(2, two+" does not keep the lock depoly")
	f.MCO("lock", "free", "deploy", one, two).Expect(2, "Freed the lock deploy on "+two, one+" is connected")
	f.Broker.AwaitOutput("freed holds on a lock")
	tryLock(f, "deploy").Expect(4, "has not ended on "+one+",")
	f.MCO("lock", "free", "deploy", one, "--force", "--json").Expect(0, `"freed"`, one)
	tryLock(f, "deploy").Expect(0)
}

func TestFreeingANodeLeavesTheLockToARunThatIsAlive(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell", "--user", "admin")
	f.User = "admin"
	m := f.Mark()
	holder := f.StartMCO(m.Hold("--all", "--lock", "deploy")...)
	m.Await(one)
	f.MCO("lock", "free", "deploy", one, "--force").Expect(0)
	tryLock(f, "deploy").Expect(4)
	m.Release()
	holder.Wait().Expect(0)
}

func TestARestartedNodeFreesTheLockOfAnInterruptedAction(t *testing.T) {
	f := newFleet(t, "2")
	f.StartAll()
	m := f.Mark()
	holder := f.StartMCO(m.Hold("-I", two, "--lock", "deploy")...) // Its time limit is far beyond the test's.
	m.Await(two)
	f.Nodes[two].KillWithSupervisor()
	holder.Wait()
	tryLock(f, "deploy").Expect(4, two)
	f.StartNode(two)
	awaitFree(t, f, "deploy")
}

func TestARestartedNodeKeepsTheLockOfAResumedCommand(t *testing.T) {
	f := newFleet(t, "2")
	f.StartAll()
	m := f.Mark()
	f.MCO(m.Hold("-I", two, "--lock", "deploy", "--detach")...).Expect(0)
	m.Await(two)
	f.Nodes[two].Kill()
	f.AwaitOnline(one)
	f.StartNode(two)
	f.AwaitOnline(one, two)
	tryLock(f, "deploy").Expect(4, two)
	m.Release()
	awaitFree(t, f, "deploy")
}

func TestAStalledRolloutSendsNoBatchOnceItsLockHasPassedOn(t *testing.T) {
	f := newFleet(t, "2")
	link := f.LinkedUser("remote")
	f.StartAll()
	m, local := f.Mark(), f.User
	f.User = "remote"
	holder := f.StartMCO(m.Hold("--all", "--batch", "1", "--batch-sleep", "0", "--lock", "deploy", "--json")...)
	f.User = local
	m.Await(one)
	link.Stall(fleettest.Upstream)
	m.Release()
	awaitFree(t, f, "deploy")
	link.Restore()
	holder.Wait().Expect(2)
	m.Expect(one)
}

func TestADelayedRequestDoesNotStartOnceItsLockHasPassedOn(t *testing.T) {
	f := newFleet(t, "2")
	link := f.Link(f.NodeFile(two, "server.cfg"))
	f.StartAll()
	m := f.Mark()
	link.Stall(fleettest.Downstream)
	f.MCO(m.Call("-I", two, "--timeout", "1", "--lock", "deploy")...).Expect(3)
	job := f.NewestJob()
	tryLock(f, "deploy").Expect(0)
	link.Restore()
	fleettest.Eventually(t, "the node answers", func() bool { return f.MCO("jobs", "show", job).Code != 3 })
	m.Expect()
	f.MCO("jobs", "show", job).Expect(2, "not started: the lock deploy", "passed to another run")
}

func TestADetachedCallKeepsItsLockUntilEachTargetHasAnswered(t *testing.T) {
	f := newFleet(t, "2")
	link := f.Link(f.NodeFile(two, "server.cfg"))
	f.StartAll()
	m := f.Mark()
	link.Stall(fleettest.Downstream)
	f.MCO(m.Call("-I", two, "--detach", "--lock", "deploy")...).Expect(0)
	tryLock(f, "deploy").Expect(4, two)
	link.Restore()
	f.MCO("jobs", "watch", f.NewestJob()).Expect(0)
	m.Expect(two)
	tryLock(f, "deploy").Expect(0)

	// A target that refuses the call gives the lock up too.
	f.MCO(m.Call("-I", two, "--detach", "--lock", "deploy", "--secret", "cwd=data://absent")...).Expect(0)
	f.MCO("jobs", "watch", f.NewestJob()).Expect(2)
	tryLock(f, "deploy").Expect(0)
}

func TestALockIsRefusedForWorkThatItCannotCover(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "shell,puppet")
	f.Append(f.NodeFile(one, "server.cfg"), "plugin.puppet.command = /bin/false", "plugin.puppet.statedir = .")
	f.StartAll()
	m := f.Mark()
	f.MCO("shell", "start", "true", "--all", "--lock", "x").Expect(1, "shell start returns while its work goes on")
	f.MCO("puppet", "runonce", "--all", "--lock", "x").Expect(1, "set wait=true")
	f.MCO("puppet", "runonce", "--wait", "--all", "--lock", "x").Expect(2, "1 failed") // It was sent.
	f.MCO(m.Call("--all", "--queue", "1h", "--lock", "x")...).Expect(1, "cannot cover a queued call")
	book := f.Dir + "/book.yaml"
	f.Append(book, "steps:",
		"  - {nodes: {all: true}, action: shell.run, inputs: {command: 'true'}}",
		"  - {nodes: {all: true}, action: shell.start, inputs: {command: 'true'}}")
	f.MCO("playbook", "run", book, "--lock", "x").Expect(1, "book.yaml:3", "nothing ran")
	m.Expect()
}

func TestALockIsKeptForWorkThatAnActionLeftRunning(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "puppet")
	puppet := f.Dir + "/puppet"
	script := "#!/bin/sh\ncase \"$*\" in *--onetime*) while [ -e " + puppet + " ]; do sleep 0.1; done ;; *) exit 1 ;; esac\n"
	fleettest.Check(t, os.WriteFile(puppet, []byte(script), 0o700))
	f.Append(f.NodeFile(one, "server.cfg"), "plugin.puppet.command = "+puppet, "plugin.puppet.statedir = .")
	f.StartAll()
	f.MCO("puppet", "runonce", "--wait", "--max-wait", "2", "--all", "--lock", "x").Expect(2, "which goes on")
	tryLock(f, "x").Expect(4, one)
}

func TestARestartedNodeKeepsTheLockOfAProgramThatStillRuns(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "puppet")
	puppet := f.Dir + "/puppet"
	started := f.Dir + "/started"
	f.Append(started)
	run := "echo yes > " + started + "; while [ -e " + puppet + " ]; do sleep 0.1; done"
	script := "#!/bin/sh\ncase \"$*\" in *--onetime*) " + run + " ;; *) exit 1 ;; esac\n"
	fleettest.Check(t, os.WriteFile(puppet, []byte(script), 0o700))
	f.Append(f.NodeFile(one, "server.cfg"), "plugin.puppet.command = "+puppet, "plugin.puppet.statedir = .")
	f.StartAll()
	holder := f.StartMCO("puppet", "runonce", "--wait", "--all", "--lock", "x")
	fleettest.Eventually(t, "Puppet runs", func() bool { return strings.Contains(fleettest.Read(t, started), "yes") })
	f.Nodes[one].Kill()
	f.RemoveCheckpoints(one)
	holder.Wait()
	job := f.NewestJob()
	f.StartNode(one)
	fleettest.Eventually(t, "the job has its result", func() bool { return f.MCO("jobs", "show", job).Code == 2 })
	tryLock(f, "x").Expect(4, one)
}

func TestAGoProgramsCallsRunUnderItsLock(t *testing.T) {
	f := newFleet(t, "1")
	f.StartAll()
	c, m := f.Client(), f.Mark()
	req := client.Request{Agent: "shell", Action: "run", Timeout: time.Second, Inputs: agents.Inputs{
		"command": agents.Text(strings.TrimPrefix(m.Hold()[3], "command=")),
	}}
	req.Nodes = []string{one}
	plan, err := c.Prepare(t.Context(), req)
	fleettest.Check(t, err)
	lock, err := c.Lock(t.Context(), "deploy")
	fleettest.Check(t, err)
	_, err = plan.Run(t.Context(), client.Observer{})
	fleettest.Check(t, err)
	m.Await(one)
	lock.Release()

	_, err = f.Client().Lock(t.Context(), "deploy")
	held, ok := errors.AsType[*client.LockedError](err)
	if !ok || held.Running != 1 || held.Node != one || time.Until(held.Until) < protocol.LockLease {
		t.Fatalf("while the action runs, taking the lock gave %v", err)
	}
	m.Release()
	awaitFree(t, f, "deploy")

	// After Release, the client's calls do not depend on the lock.
	req.Timeout = 0
	summary, err := c.Call(t.Context(), req, client.Observer{})
	if err != nil || summary.ExitCode() != 0 {
		t.Errorf("got %+v, %v", summary, err)
	}
}
