//go:build unix

package playbook_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// runID returns the id that a run prints at its start.
func runID(t *testing.T, stderr string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^Run ([0-9a-f]{32})`).FindStringSubmatch(stderr)
	if match == nil {
		t.Fatalf("no run id in\n%s", stderr)
	}
	return match[1]
}

// stoppedRun runs a playbook that must end short, and returns the run's id.
func (s *stage) stoppedRun(args ...string) string {
	s.t.Helper()
	r := s.MCO(args...)
	id := runID(s.t, r.Stderr)
	r.Expect(2, "mco playbook resume "+id)
	return id
}

func (s *stage) resume(id string, more ...string) fleettest.Result {
	return s.MCO(append([]string{"playbook", "resume", id}, more...)...)
}

// holding is a command that marks a step, and then waits while the file hold-NODE exists.
func holding(name string) string {
	return `'MARK(` + name + `); while [ -e WORK/hold-$` + fleettest.NodeVariable + ` ]; do sleep 0.05; done'`
}

func TestARunIsOneJobAndResumesWhereItFailed(t *testing.T) {
	s := newStage(t).start()
	s.failAt("health", 3)
	id := s.stoppedRun(s.book(`
name: ship it
inputs: {word: {}}
steps:
  - {name: ask, nodes: web, action: shell.run, inputs: {command: 'MARK(ask); printf %s $W', env.W: '${{ inputs.word }}'}}
  - {local: [WORK/mark, once, here]}
  - name: roll
    nodes: web
    batch: 2
    steps:
      - {action: shell.run, inputs: {command: MARK($W), env.W: '${{ steps.ask.reply.stdout }}'}}
      - `+marking("health")+`
  - {name: after, nodes: {from: health}, action: shell.run, inputs: {command: MARK(after)}}
always:
  - {nodes: {names: node1.lab}, action: shell.run, inputs: {command: MARK(tidy)}}
`, "word=v2")...)
	s.expectMarks("ask 1 2 3 4; once here; v2 1 2; health 1 2; v2 3 4; health 3 4; tidy 1")

	var jobs []client.JobSummary
	fleettest.Check(t, json.Unmarshal([]byte(s.MCO("jobs", "list", "--json").Expect(0).Stdout), &jobs))
	if len(jobs) != 1 || jobs[0].ID != id || jobs[0].Action != "ship it" || jobs[0].Counts[client.Failed] != 1 {
		t.Errorf("the list is %+v", jobs)
	}
	s.MCO("jobs", "show", id[:8]).Expect(2, "word=v2", "stopped", "health", "3 ok, 1 failed", "node3.lab")
	s.MCO("jobs", "retry", id).Expect(1, "mco playbook resume "+id)
	for line := range strings.Lines(fleettest.Read(t, s.NodeFile("node2.lab", "audit.log"))) {
		if strings.Contains(line, `"shell"`) && !strings.Contains(line, `"run":"`+id+`"`) {
			t.Errorf("an audit line lacks the run: %s", line)
		}
	}

	s.resume(id, "word=v3").Expect(1, "keeps its inputs")
	s.resume(id[:8]).Expect(0)
	s.expectMarks("v2 3; health 3; after 1 2 3 4; tidy 1")
	s.MCO("jobs", "list").Expect(0, "playbook ship it", "4 ok")
	s.MCO("jobs", "show", id).Expect(0, "finished", "Resumed")
	s.resume(id).Expect(0, "nothing is left")
	s.expectMarks("")
}

func TestAResumedRunKeepsItsNodes(t *testing.T) {
	s := newStage(t).start()
	s.failAt("one", 1)
	id := s.stoppedRun(s.book(`
steps:
  - {nodes: {facts: role=web}, limit: 2, action: shell.run, inputs: {command: MARK(one)}}
  - {nodes: web, for_each: [a, b], action: shell.run, inputs: {command: MARK($I), env.I: '${{ item }}'}}
`, "-F", "number<4")...)
	s.expectMarks("one 1 2")
	s.write(s.NodeFile("node1.lab", "facts.yaml"), "role: db\nnumber: 9\n")
	s.write(s.NodeFile("node4.lab", "facts.yaml"), "role: web\nnumber: 0\n")
	fleettest.Eventually(t, "the new facts", func() bool {
		return s.MCO("find", "-S", "role=db or number=0").Stdout == "node1.lab\nnode4.lab\n"
	})
	s.failAt("b", 2)
	s.resume(id).Expect(2)
	s.expectMarks("one 1; a 1 2 3; b 1 2 3")
	s.resume(id).Expect(0)
	s.expectMarks("b 2")
}

func TestResumingAfterAKillWaitsForRunningActions(t *testing.T) {
	s := newStage(t).start()
	s.write(s.path("hold-node2.lab"), "")
	p := s.StartMCO(s.book(`
steps:
  - {name: one, nodes: web, batch: 2, action: shell.run, inputs: {command: `+holding("one")+`}}
  - {nodes: web, action: shell.run, inputs: {command: MARK(two-$C), env.C: '${{ steps.one.reply.exitcode }}'}}
`, "--lock", "deploy")...)
	s.awaitMarks("one 1 2")
	id := runID(t, p.Stderr())
	s.resume(id).Expect(4, "is still running")
	p.Kill()

	first, second := s.StartMCO("playbook", "resume", id), s.StartMCO("playbook", "resume", id)
	fleettest.Eventually(t, "one of two to give way", func() bool { return !first.Running() || !second.Running() })
	if first.Running() {
		first, second = second, first
	}
	first.Wait().Expect(4)
	second.AwaitOutput("waiting for job")
	s.expectMarks("one 1 2")
	fleettest.Check(t, os.Remove(s.path("hold-node2.lab")))
	second.Wait().Expect(0, "Waiting for the lock deploy")
	s.expectMarks("one 3 4; two-0 1 2 3 4")
}

func drainingBook() string {
	return `
steps:
  - name: roll
    nodes: web
    batch: 1
    max_failures: 1
    steps:
      - {name: config, action: filemgr.put, inputs: {file: 'WORK/${{ node.identity }}.conf', content: new}}
      - {name: work, action: shell.run, inputs: {command: ` + holding("work") + `}}
      - {nodes: {from: config, where: changed=true}, action: shell.run, inputs: {command: MARK(restart)}}
      - ` + marking("health") + `
    always: [` + marking("enable") + `]
always:
  - {nodes: {names: node1.lab}, action: shell.run, inputs: {command: MARK(tidy)}}
`
}

func TestAHalfDoneNodeGoesFirstAndKeepsWhatChanged(t *testing.T) {
	s := newStage(t, "--agents", "shell,filemgr").start()
	s.failAt("health", 1)
	s.write(s.path("hold-node2.lab"), "")
	p := s.StartMCO(s.book(drainingBook())...)
	const begun = "work 1; restart 1; health 1; enable 1; work 2"
	s.awaitMarks(begun)
	p.Kill()
	s.expectMarks(begun)
	fleettest.Check(t, os.Remove(s.path("hold-node2.lab")))

	s.resume(runID(t, p.Stderr())).Expect(0)
	var want string
	for _, n := range []string{"2", "1", "3", "4"} {
		want += strings.ReplaceAll("work N; restart N; health N; enable N; ", "N", n)
	}
	s.expectMarks(want + "tidy 1")
}

func TestOnlyTheCleanUp(t *testing.T) {
	s := newStage(t, "--agents", "shell,filemgr").start()
	s.write(s.path("hold-node1.lab"), "")
	p := s.StartMCO(s.book(drainingBook())...)
	s.awaitMarks("work 1")
	p.Signal(syscall.SIGINT)
	p.AwaitOutput("Interrupted")
	p.Signal(syscall.SIGINT)
	id := runID(t, p.Wait().Expect(2, "mco playbook resume").Stderr)
	fleettest.Check(t, os.Remove(s.path("hold-node1.lab")))

	s.resume(id, "--cleanup").Expect(0, "mco playbook resume "+id)
	s.expectMarks("work 1; enable 1; tidy 1")
	s.resume(id, "--cleanup").Expect(0)
	s.expectMarks("tidy 1")
	s.MCO("jobs", "show", id).Expect(2, "State: stopped")
}

func TestACleanUpLeavesAFinishedRunFinished(t *testing.T) {
	s := newStage(t).start()
	id := runID(t, s.MCO(s.book(`
steps: [{local: [WORK/mark, work, here]}]
always: [{local: [WORK/mark, tidy, here]}]
`)...).Expect(0).Stderr)
	s.expectMarks("work here; tidy here")

	if r := s.resume(id, "--cleanup").Expect(0); strings.Contains(r.Stderr, "To do what is left") {
		t.Errorf("nothing is left, but mco printed:\n%s", r.Stderr)
	}
	s.expectMarks("tidy here")
	s.MCO("jobs", "show", id).Expect(0, "State: finished")
	s.resume(id).Expect(0, "nothing is left to do")
}

func TestCancellingARunActsAsCtrlC(t *testing.T) {
	s := newStage(t).start()
	s.write(s.path("hold-node1.lab"), "")
	p := s.StartMCO(s.book(`
steps:
  - nodes: web
    batch: 2
    steps: [{action: shell.run, inputs: {command: ` + holding("one") + `}}, ` + marking("two") + `]
    rescue: [` + marking("undo") + `]
    always: [` + marking("tidy") + `]
`)...)
	s.awaitMarks("one 1 2")
	id := runID(t, p.Stderr())
	s.MCO("jobs", "cancel", id[:10]).Expect(0, "cancelled by")
	fleettest.Check(t, os.Remove(s.path("hold-node1.lab")))
	p.Wait().Expect(2, "the run was cancelled by")
	s.expectMarks("one 1 2; tidy 1 2")

	s.write(s.path("hold-node1.lab"), "")
	p = s.StartMCO("playbook", "resume", id)
	s.awaitMarks("one 1 2")
	s.MCO("jobs", "cancel", "--kill", id).Expect(0, "stopped")
	p.Wait().Expect(2)
}

func TestAStalledRunSendsNothingOnceItIsResumed(t *testing.T) {
	s := newStage(t).start()
	s.write(s.path("hold-node1.lab"), "")
	p := s.StartMCO(s.book(`
steps:
  - {nodes: web, batch: 2, action: shell.run, inputs: {command: ` + holding("one") + `}}
always:
  - {nodes: {names: node1.lab}, action: shell.run, inputs: {command: MARK(tidy)}}
`)...)
	s.awaitMarks("one 1 2")
	p.Signal(syscall.SIGSTOP)
	fleettest.Check(t, os.Remove(s.path("hold-node1.lab")))
	s.resume(runID(t, p.Stderr())).Expect(0)
	p.Signal(syscall.SIGCONT)
	p.Wait().Expect(2, "is held by")
	s.expectMarks("one 1 2 3 4; tidy 1")
}

func TestAChangedPlaybookIsRefusedUnlessAllowed(t *testing.T) {
	s := newStage(t).start()
	step := func(name string) string {
		return "  - {nodes: {all: true}, action: shell.run, inputs: {command: MARK(" + name + ")}}\n"
	}
	s.write(s.path("part.yaml"), s.expand("steps:\n"+step("one")+step("two")))
	s.failAt("two", 4)
	id := s.stoppedRun(s.book("\nsteps: [{include: part.yaml}]\n")...)
	s.expectMarks("one 1 2 3 4; two 1 2 3 4")

	fleettest.Check(t, os.Rename(s.path("book.yaml"), s.path("moved.yaml")))
	s.resume(id).Expect(1, "name it with --file")
	s.write(s.path("part.yaml"), s.expand("steps:\n"+step("new")+step("one")+step("two")))
	s.resume(id, "--file", s.path("moved.yaml")).Expect(1, "part.yaml", "--allow-changes")
	s.resume(id, "--file", s.path("moved.yaml"), "--allow-changes").Expect(0)
	s.expectMarks("new 1 2 3 4; two 4")
}

func TestAMendedReleaseReachesTheNodesThatAreLeft(t *testing.T) {
	s := newStage(t, "--agents", "shell,filemgr").start()
	const ship = `file: {from: release, to: 'WORK/${{ node.identity }}.release', template: true}`
	expectReleases := func(want string) {
		t.Helper()
		var got string
		for _, node := range s.Names {
			got += fleettest.Read(t, s.path(node+".release"))
		}
		if got != want {
			t.Errorf("the nodes have %q, want %q", got, want)
		}
	}
	failedRun := func(steps string) string {
		s.write(s.path("release"), "a")
		s.failAt("health", 2)
		id := s.stoppedRun(s.book("\ninputs: {v: {default: '2'}}\nsteps: " + steps)...)
		s.expectMarks("health 1 2")
		s.write(s.path("release"), "${{ inputs.v }}")
		return id
	}
	id := failedRun(`[{nodes: web, batch: 1, steps: [{` + ship + `}, ` + marking("health") + `]}]`)
	s.resume(id).Expect(0, "keep the earlier content: node1.lab")
	s.expectMarks("health 2 3 4")
	expectReleases("a222")

	t.Log("outside a group, the step was done on every node")
	id = failedRun(`[{nodes: web, ` + ship + `}, {nodes: web, batch: 1, steps: [` + marking("health") + `]}]`)
	s.resume(id).Expect(1, "release has changed", "--allow-changes")
	s.resume(id, "--allow-changes").Expect(0, "keep the earlier content: node1.lab")
	s.expectMarks("health 2 3 4")
	expectReleases("a222")
}

func TestANodeThatThePlaybookRescuedStartsAgain(t *testing.T) {
	s := newStage(t).start()
	s.failAt("two", 2)
	id := s.stoppedRun(s.book(`
steps:
  - {nodes: web, action: shell.run, inputs: {command: MARK(one)}}
  - {nodes: web, action: shell.run, inputs: {command: MARK(two)}}
rescue: [` + marking("undo") + `]
`)...)
	s.expectMarks("one 1 2 3 4; two 1 2 3 4; undo 2")
	s.resume(id).Expect(0)
	s.expectMarks("one 2; two 2")
}

func TestASilentNodeIsNotCalledAgainUnlessAsked(t *testing.T) {
	s := newStage(t).start()
	s.write(s.path("hold-node1.lab"), "")
	p := s.StartMCO(s.book(`
steps: [{name: one, nodes: web, timeout: 3s, action: shell.run, inputs: {command: ` + holding("one") + `}}]
`)...)
	s.awaitMarks("one 1 2 3 4")
	s.Nodes["node1.lab"].Signal(syscall.SIGSTOP)
	id := runID(t, p.Wait().Expect(2, "silent").Stderr)
	s.Nodes["node1.lab"].KillWithSupervisor()
	s.resume(id).Expect(1, "may have run on node1.lab", "--include-silent")
	s.resume(id, "--include-silent").Expect(3, "down")
	s.expectMarks("one 1 2 3 4")
}

func TestAnotherCallersRunAndItsSensitiveInputs(t *testing.T) {
	s := newStage(t, "--agents", "shell,filemgr", "--user", "bob", "--user", "alice").start() // The first is the administrator.
	as := func(user string, args ...string) []string { return append(args, "--config", s.UserConfig(user)) }
	s.failAt("one", 1)
	id := s.stoppedRun(as("alice", s.book(`
inputs: {word: {}, password: {}, token: {sensitive: true}}
steps:
  - {nodes: web, action: shell.run, inputs: {command: MARK(one)}}
  - {nodes: {names: node1.lab}, action: filemgr.put, inputs: {file: WORK/out, content: '${{ inputs.password }}'}}
`, "word=v2", "password=hunter2", "token=hunter2")...)...)
	s.expectMarks("one 1 2 3 4")
	shown := s.MCO(as("bob", "jobs", "show", id, "--json")...).Expect(2, `"password"`)
	if strings.Contains(shown.Stdout, "hunter2") {
		t.Errorf("the record has a sensitive input\n%s", shown)
	}

	s.resume(id, as("bob")...).Expect(1, "word=v2", "the inputs of cert=alice", "--yes",
		"would run the playbook "+s.path("book.yaml"))
	s.resume(id, as("bob", "--yes")...).Expect(1, "password=VALUE")
	s.resume(id, as("bob", "--yes", "password=hunter2", "token=t")...).Expect(0, "the inputs of cert=alice")
	s.expectMarks("one 1")
	if got := fleettest.Read(t, s.path("out")); got != "hunter2" {
		t.Errorf("the file has %q", got)
	}
	s.MCO(as("alice", "jobs", "show", id)...).Expect(0, "by cert=bob")

	own := runID(t, s.MCO(as("bob", s.book("\nsteps: [{sleep: 1ms}]\n")...)...).Expect(0).Stderr)
	s.resume(own, as("alice")...).Expect(1, "no job that you may see")
}
