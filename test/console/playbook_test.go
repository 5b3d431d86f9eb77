//go:build unix

package console

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// rollingBook writes the playbook roll.yaml. On one web node after another, it runs the input "first",
// leaves the fleet's mark, and always leaves the mark that it returns.
func (f *runFleet) rollingBook() (always *fleettest.Mark) {
	always = f.Mark()
	f.write(filepath.Join(f.books, "roll.yaml"), fmt.Sprintf(`name: roll
description: |
  Restart the <b>web</b> servers,
  one at a time
inputs:
  first: {description: The command that drains a node, default: "true"}
  role: {description: Which servers, choices: [web, db], default: web}
steps:
  - name: each
    nodes: {facts: "role=${{ inputs.role }}"}
    batch: 1
    batch_sleep: 0
    steps:
      - {name: drain, action: shell.run, inputs: {command: "${{ inputs.first }}"}}
      - {name: restart, action: shell.run, inputs: {command: %q}}
    always:
      - {name: enable, action: shell.run, inputs: {command: %q}}
`, f.markCommand(), strings.TrimPrefix(always.Call()[3], "command=")))
	return always
}

// failOnWeb2 returns a command that fails on web2 until mend is called.
func (f *runFleet) failOnWeb2() (command string, mend func()) {
	file := filepath.Join(f.t.TempDir(), "mended")
	command = fmt.Sprintf("[ $%s != web2 ] || [ -e %s ]", fleettest.NodeVariable, file)
	return command, func() { f.write(file, "") }
}

func TestPlaybooksStayInTheirFolder(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	f.rollingBook()
	outside := filepath.Join(filepath.Dir(f.books), "outside.yaml")
	f.write(outside, "description: private\nsteps: [{sleep: 1s}]")
	f.write(filepath.Join(f.books, "sub", "wrong.yml"), "steps:\n  - {nodes: {facts: role=web}, action: shell.rnu}")
	fleettest.Check(t, os.Symlink(outside, filepath.Join(f.books, "link.yaml")))
	fleettest.Check(t, os.Symlink("..", filepath.Join(f.books, "up")))
	f.start("web1")
	list := f.ui.Get("/run")
	f.has(list, "roll.yaml", "sub/wrong.yml", "servers, one at a time</span>")
	f.has(f.ui.Get("/run?playbook=roll.yaml"), "servers, one at a time</p>")
	if strings.Contains(list, "private") || strings.Contains(list, "<b>web") {
		t.Errorf("the list shows a file outside the folder, or markup:\n%s", list)
	}
	for _, name := range []string{"../outside.yaml", outside, "link.yaml", "up/outside.yaml", "sub/../../outside.yaml"} {
		form := runForm("playbook", name)
		f.has(f.ui.Get("/run?"+form.Encode()), "there is no playbook")
		f.has(f.press("/run/review", form).Error, "there is no playbook")
	}
	f.has(f.ui.Get("/run?playbook=sub/wrong.yml"), "1 mistake", "wrong.yml:2", `no action "rnu"`)
	f.has(f.ui.Post("/run/preview", runForm("playbook", "roll.yaml", "in.role", "mail")), "must be one of web, db")
}

func TestPlaybookRunsFailsAndResumes(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	always := f.rollingBook()
	f.start("db1", "web1", "web2")
	command, mend := f.failOnWeb2()
	form := runForm("playbook", "roll.yaml", "in.first", command, "lock", "deploy", "reason", "ticket 7")
	f.has(f.ui.Post("/run/preview", form), "no mistakes", "2 nodes", "mco playbook run")
	f.ui.Await(f.press("/run/noop", form).Redirect, "Noop", `data-state="finished"`)
	f.mark.Expect()

	dialog := f.dialog("/run/review", form, "Run roll.yaml on 2 nodes?", "role=web")
	if strings.Contains(dialog, "during the run") {
		t.Errorf("the confirmation doubts its nodes:\n%s", dialog)
	}
	f.write(filepath.Join(f.books, "other.yaml"), `steps:
  - nodes: {facts: role=web}
    steps: [{nodes: {facts: role=db}, action: rpcutil.ping}]`)
	f.dialog("/run/review", runForm("playbook", "other.yaml"), "on 3 nodes?", "find their nodes during the run")
	f.StartNode("web3")
	f.AwaitOnline("db1", "web1", "web2", "web3")
	address := f.confirm(dialog, "run-start")
	page := f.ui.Await(address, `data-state="stopped"`, "failed at drain", "ticket 7", "playbook-resume")
	if job := f.ended(f.find(page, `class="mono" href="(/jobs/\w+)"`)); job.Reason != "ticket 7" {
		t.Errorf("a step's job is %+v", job)
	}
	f.mark.Expect("web1")
	always.Expect("web1", "web2")

	mend()
	dialog = f.dialog(strings.Replace(address, "jobs", "runs", 1)+"/resume", runForm("include-silent", "1"),
		"Resume roll", "Collective", "are repeated")
	f.ui.Await(f.confirm(dialog, "run-start"), `data-state="finished"`, "Resumed")
	f.mark.Expect("web1", "web2")

	form.Set("q", "-I web3")
	f.runShown(f.ui.Post("/run/preview", form))
	f.mark.Expect("web1", "web2", "web3")
}

func TestPlaybookFromAShellIsStoppedAndResumed(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	always, held := f.rollingBook(), f.Mark()
	f.start("web1", "web2")
	shell := f.StartMCO("playbook", "run", filepath.Join(f.books, "roll.yaml"),
		strings.Replace(held.Hold()[3], "command=", "first=", 1))
	held.Await("web1")
	id := f.find(shell.Stderr(), `Run (\w+)`)
	f.ui.Await("/jobs/"+id[:10], `data-state="running"`, `data-step="drain"`, "playbook-stop")
	f.has(f.press("/runs/"+id+"/stop", runForm()).Toast, "Stopping")
	shell.AwaitOutput("finishing what has started")
	held.Release()
	shell.Wait().Expect(2)
	f.ui.Await("/jobs/"+id, `data-state="stopped"`, "part-way", "Stopped by")
	f.mark.Expect()
	always.Expect("web1")

	f.ui.Await(f.confirm(f.dialog("/runs/"+id+"/resume", runForm()), "run-start"), `data-state="finished"`)
	f.mark.Expect("web1", "web2")
}

func TestEndingTheConsoleRunsAlwaysSteps(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	always, held := f.rollingBook(), f.Mark()
	f.start("web1", "web2")
	form := runForm("playbook", "roll.yaml", "in.first", strings.TrimPrefix(held.Hold()[3], "command="))
	form.Set("lock", "deploy")
	form.Set("reason", "ticket 7")
	address := f.confirm(f.dialog("/run/review", form), "run-start")
	held.Await("web1")
	f.has(f.answer(f.dialog("/run/review", form), "run-start").Error, "the lock deploy is held")
	// A call under a lock cannot be queued, so this one must have neither the run's lock nor its reason.
	beside := runForm("action", "shell.run", "in.command", "true", "q", "role=web", "queue", "1m")
	if job := f.ended(f.confirm(f.dialog("/run/review", beside), "run-start")); job.Reason != "" {
		t.Errorf("a call beside the run has the reason %q", job.Reason)
	}
	f.ui.Signal(syscall.SIGINT)
	f.ui.Await(address, "mco ui is ending")
	held.Release()
	f.ui.Wait()
	f.mark.Expect()
	always.Expect("web1")
	f.MCO("jobs", "show", strings.TrimPrefix(address, "/jobs/")).Expect(2, "stopped")
}

func TestPlaybookHidesAnInputThatAnActionCallsSensitive(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	file := filepath.Join(t.TempDir(), "key")
	f.write(filepath.Join(f.books, "key.yaml"), fmt.Sprintf(`inputs: {token: {type: string}}
steps:
  - {nodes: {facts: role=web}, action: filemgr.put, inputs: {file: %q, content: "${{ inputs.token }}"}}
`, file))
	f.start("web1")
	form := runForm("playbook", "key.yaml", "in.token", "hunter2")
	dialog := f.dialog("/run/review", form)
	page := f.ui.Await(f.confirm(dialog, "run-start"), `data-state="finished"`)
	if shown := f.ui.Post("/run/preview", form) + dialog + page; strings.Contains(shown, "hunter2") {
		t.Errorf("the secret is in:\n%s", shown)
	}
	if got := fleettest.Read(t, file); got != "hunter2" {
		t.Errorf("the file has %q", got)
	}
}

func TestPlaybookIsProposedAndRunOnceApproved(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	f.requireApproval()
	f.rollingBook()
	f.start("web1", "web2")
	dialog := f.dialog("/run/review", runForm("playbook", "roll.yaml", "reason", "ticket 7"), "needs 1 approval from sre")
	id := strings.TrimPrefix(f.confirm(dialog, "run-propose"), "/approvals/")
	f.MCO("approvals", "approve", id, "--yes", "--config", f.UserConfig("bob")).Expect(0)
	first, second := f.press("/run/proposal/"+id, runForm()), f.press("/run/proposal/"+id, runForm())
	if first.Error != "" || first != second {
		t.Fatalf("running the proposal gave %+v, and then %+v", first, second)
	}
	f.ui.Await(first.Redirect, `data-state="finished"`)
	f.mark.Expect("web1", "web2")
}
