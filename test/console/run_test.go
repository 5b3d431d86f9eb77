//go:build unix

package console

import (
	"html"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// A runFleet has the nodes web1 to web3 and db1, each with the fact role.
type runFleet struct {
	*fleettest.Fleet
	t    *testing.T
	ui   *consoletest.Console
	mark *fleettest.Mark
	// books is the console's folder of playbooks.
	books string
}

// newRunFleet starts nothing.
func newRunFleet(t *testing.T) *runFleet {
	f := &runFleet{t: t, books: filepath.Join(t.TempDir(), "play books")}
	nodes := t.TempDir()
	for _, node := range []string{"web1", "web2", "web3", "db1"} {
		f.write(filepath.Join(nodes, node, "facts.yaml"), "role: "+node[:len(node)-1])
	}
	f.Fleet = fleettest.New(t, "--fleet", nodes, "--agents", "shell,filemgr", "--user", "alice", "--user", "bob")
	f.mark = f.Mark()
	fleettest.Check(t, os.Mkdir(f.books, 0o700))
	return f
}

func (f *runFleet) write(path, text string) {
	fleettest.Check(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	fleettest.Check(f.t, os.WriteFile(path, []byte(text), 0o600))
}

// start starts the broker, the nodes and the console.
func (f *runFleet) start(nodes ...string) *runFleet {
	f.StartBroker()
	for _, node := range nodes {
		f.StartNode(node)
	}
	f.AwaitOnline(nodes...)
	f.ui = consoletest.Start(f.t, f.Fleet, "--playbooks", f.books)
	f.ui.Await("/run", "action=shell.run")
	return f
}

// requireApproval makes shell run need the approval of bob.
func (f *runFleet) requireApproval() {
	for _, node := range f.Names {
		f.write(f.NodeFile(node, "policies", "groups"), "sre cert=bob\n")
		f.write(f.NodeFile(node, "policies", "shell.policy"), "policy default deny\nallow with 1 of sre\t*\trun\t*\n")
	}
}

// markCommand returns the command that leaves the mark.
func (f *runFleet) markCommand() string { return strings.TrimPrefix(f.mark.Call()[3], "command=") }

// markForm returns the form that leaves the mark, with more fields as names and values.
func (f *runFleet) markForm(fields ...string) url.Values {
	return runForm(append([]string{"action", "shell.run", "in.command", f.markCommand()}, fields...)...)
}

func runForm(fields ...string) url.Values {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return form
}

// press sends a form with a fresh one-time key, as after a reload.
func (f *runFleet) press(path string, form url.Values) consoletest.Reply {
	f.t.Helper()
	form = maps.Clone(form)
	form.Set("once", consoletest.Key(f.t, f.ui.Get("/run?action=shell.run")))
	return f.ui.Act(path, form)
}

// dialog presses a button that must answer with a dialog which has the texts.
func (f *runFleet) dialog(path string, form url.Values, texts ...string) string {
	f.t.Helper()
	reply := f.press(path, form)
	if reply.Dialog == "" {
		f.t.Fatalf("%s showed no dialog: %+v", path, reply)
	}
	f.has(reply.Dialog, texts...)
	return reply.Dialog
}

// answer presses the button of a dialog that has an id.
func (f *runFleet) answer(dialog, id string, fields ...string) consoletest.Reply {
	f.t.Helper()
	key := f.find(dialog, `id="`+id+`"[^>]* value="(\w+)"`)
	return f.press("/run/start", runForm(append(fields, "confirmation", key)...))
}

// confirm presses a dialog's button twice, and returns the one address to which that leads.
func (f *runFleet) confirm(dialog, id string, fields ...string) string {
	f.t.Helper()
	first, second := f.answer(dialog, id, fields...), f.answer(dialog, id, fields...)
	if first.Error != "" || first.Redirect == "" || second != first {
		f.t.Fatalf("confirming gave %+v, and then %+v", first, second)
	}
	return first.Redirect
}

func (f *runFleet) find(page, pattern string) string {
	f.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(page)
	if match == nil {
		f.t.Fatalf("nothing matches %s in:\n%s", pattern, page)
	}
	return html.UnescapeString(match[1])
}

func (f *runFleet) has(page string, texts ...string) {
	f.t.Helper()
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(page), text) {
			f.t.Fatalf("%q is not in:\n%s", text, page)
		}
	}
}

// ended waits until the job at an address has no running target.
func (f *runFleet) ended(address string) *client.Job {
	f.t.Helper()
	c := f.Client()
	var job *client.Job
	fleettest.Eventually(f.t, "the job ends", func() bool {
		var err error
		job, err = c.Job(f.t.Context(), strings.TrimPrefix(address, "/jobs/"))
		return err == nil && job.Running == 0
	})
	return job
}

// runShown runs the command of a preview in a POSIX shell.
func (f *runFleet) runShown(preview string, variables ...string) {
	f.t.Helper()
	sh := exec.Command("sh", "-c", f.find(preview, `data-copy="([^"]*)"`))
	sh.Env = append(f.Command("mco").Env, "PATH="+f.Bin+":"+os.Getenv("PATH"))
	sh.Env = append(sh.Env, variables...)
	fleettest.Start(f.t, sh).Wait().Expect(0)
}

func TestRunSendsExactlyWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t).start("db1", "web1", "web2")
	form := f.markForm("q", "role=web", "canary", "1")
	f.has(f.ui.Post("/run/preview", form), "2 targets", "Canary", "Batch 2", "It stops at the first failure.")
	f.dialog("/run/dry-run", form, "would run it", "2 nodes")
	plain := f.dialog("/run/review", form, "Run shell.run on 2 nodes?")
	form.Set("lock", "deploy")
	locked := f.dialog("/run/review", form, "It holds the lock deploy.")
	if listed := f.MCO("jobs", "list").Expect(0); strings.Contains(listed.Stdout, "shell") {
		t.Fatalf("a preview, a dry run or a review made a job:\n%s", listed)
	}

	f.StartNode("web3")
	f.AwaitOnline("db1", "web1", "web2", "web3")
	f.ended(f.confirm(plain, "run-start"))
	f.mark.Expect("web1", "web2")
	f.ended(f.confirm(locked, "run-start"))
	f.mark.Expect("web1", "web1", "web2", "web2")
	f.has(f.press("/run/start", runForm("confirmation", "unknown")).Error, "out of date")

	f.Nodes["web3"].Stop()
	f.AwaitOnline("db1", "web1", "web2")
	f.has(f.ui.Post("/run/preview", runForm("action", "shell.run", "q", "role=web")), "3 targets", "1 down", "It still needs")
}

func TestAJobShowsAWarningThatComesAfterItsConfirmation(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t).start("web1", "web2")
	dialog := f.dialog("/run/review", f.markForm("q", "role=web", "batch", "1", "batch-sleep", "0"))
	file := f.NodeFile("web2", "clone.cfg")
	f.Append(file, fleettest.Read(t, f.NodeFile("web2", "server.cfg")), "statedir = clone")
	fleettest.Start(t, f.Command("mcod", "--config", file))
	f.Broker.AwaitOutput("several live nodes have one identity")
	f.ui.Await(f.confirm(dialog, "run-start"), "2 connected nodes have the identity web2")
}

func TestRunKeepsTheSafeDefaults(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	f.Append(f.UserConfig(f.User), "default_batch_size = 1", "default_batch_sleep_time = 0")
	f.start("db1", "web1", "web2")
	for want, form := range map[string]url.Values{
		"there is no filter":                f.markForm(),
		"no longer kept":                    f.markForm("selection", "", "all", "1"),
		"tick the nodes again":              f.markForm("selection", "0123"),
		"no node matched":                   f.markForm("q", "role=none", "all", "1"),
		"filter: column":                    f.markForm("q", "role=web and", "all", "1"),
		"canary: must be a whole":           f.markForm("q", "role=web", "canary", "some"),
		"timeout: must be":                  f.markForm("q", "role=web", "in.timeout", "soon"),
		"a call under a lock cannot be":     f.markForm("q", "role=web", "lock", "a", "queue", "1h"),
		"fill in command":                   runForm("action", "shell.run", "q", "role=web"),
		`No node has the action "shell.no"`: runForm("action", "shell.no", "q", "role=web"),
	} {
		f.has(f.press("/run/review", form).Error, want)
	}

	form := f.markForm("all", "1", "in.command", f.markCommand()+"; exit 1")
	dialog := f.dialog("/run/review", form, "on 3 nodes?", "whole fleet", "3 batches", "first failure")
	f.has(f.answer(dialog, "run-start").Error, `type "all"`)
	f.mark.Expect()
	job := f.ended(f.confirm(dialog, "run-start", "word", "all"))
	f.mark.Expect("db1")
	if job.Counts[client.Skipped] != 2 {
		t.Errorf("the outcomes are %v, want two skipped", job.Counts)
	}
}

func TestRunShowsTheSameCommand(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t).start("db1", "web1", "web2")
	selected := f.press("/selections", runForm("ticked", "web2"))
	selection := f.find(selected.Redirect+selected.Error, `selection=(\w+)`)
	for _, form := range []url.Values{
		runForm("q", `role="web" and not /^db/ -I /web/`, "reason", "#12 it's <b>due</b>", "batch", "50%", "batch-sleep", "0"),
		runForm("selection", selection, "reason", "-x ~ é", "inputs", "env.A=$HOME `id`", "lock", "deploy"),
		runForm("all", "1", "limit", "1", "timeout", "1m"),
	} {
		form.Set("action", "shell.run")
		form.Set("in.command", "echo 'a  b' \"$HOME\" \\! * {x,y}\r\necho ~ # -F --all")
		own := f.ended(f.confirm(f.dialog("/run/review", form), "run-start", "word", "all"))
		f.runShown(f.ui.Post("/run/preview", form))
		shell := f.ended(f.NewestJob())
		same := reflect.DeepEqual(own.CallDetails, shell.CallDetails) && reflect.DeepEqual(own.Nodes, shell.Nodes)
		if own.ID == shell.ID || !same || own.Reason != shell.Reason || own.Reason != form.Get("reason") {
			t.Errorf("the console made\n%+v\nand its command made\n%+v", own, shell)
		}
	}
}

func TestRunHidesSensitiveInputs(t *testing.T) {
	t.Parallel()
	const secret = "hunter2 'x'"
	f := newRunFleet(t).start("web1")
	file := filepath.Join(t.TempDir(), "key")
	form := func(fields ...string) url.Values {
		return runForm(append(fields, "action", "filemgr.put", "q", "role=web", "in.file", file)...)
	}
	hidden := func(text string) string {
		t.Helper()
		if strings.Contains(text, "hunter2") {
			t.Fatalf("the secret is in:\n%s", text)
		}
		return text
	}
	for _, fields := range [][]string{
		{"in.content", secret}, {"secret.content", secret}, {"inputs", "content=" + secret},
		{"inputs", "contnet=" + secret}, {"inputs", secret}, {"secrets", "content=" + secret},
	} {
		hidden(f.ui.Post("/run/preview", form(fields...)))
		hidden(f.ui.Get("/run?" + form(fields...).Encode()))
		reply := f.press("/run/review", form(fields...))
		hidden(reply.Dialog + reply.Error)
	}
	f.has(f.ui.Post("/run/preview", form("secret.content", "sdb://vault/key")),
		"--secret content=sdb://vault/key", "secret.content=sdb%3A%2F%2Fvault%2Fkey")

	f.ended(f.confirm(f.dialog("/run/noop", form("in.content", secret), "as a noop", "noop=true"), "run-start"))
	if _, err := os.Stat(file); err == nil {
		t.Fatal("a noop wrote the file")
	}
	address := f.confirm(f.dialog("/run/review", form("in.content", secret)), "run-start")
	f.ended(address)
	hidden(f.ui.Get(address) + f.ui.Stdout() + f.ui.Stderr())
	if got := fleettest.Read(t, file); got != secret {
		t.Errorf("the file has %q", got)
	}
	f.runShown(f.ui.Post("/run/preview", form("in.content", "other")), `INPUT_CONTENT=from "the" shell`)
	if got := fleettest.Read(t, file); got != `from "the" shell` {
		t.Errorf("after the command, the file has %q", got)
	}
}

func TestRunProposesWhereApprovalIsNeeded(t *testing.T) {
	t.Parallel()
	f := newRunFleet(t)
	f.requireApproval()
	f.start("web1", "web2")
	f.dialog("/run/dry-run", f.markForm("q", "role=web"), "needs 1 approval from sre", "first give a reason")
	dialog := f.dialog("/run/review", f.markForm("q", "role=web", "reason", "ticket 7", "lock", "deploy"), "1 approval")
	id := strings.TrimPrefix(f.confirm(dialog, "run-propose"), "/approvals/")
	p, err := f.Client().Proposal(t.Context(), id)
	fleettest.Check(t, err)
	if p.Reason != "ticket 7" || p.Lock != "deploy" {
		t.Errorf("the proposal is %+v", p)
	}
	f.mark.Expect()
	f.MCO("approvals", "approve", id, "--yes", "--config", f.UserConfig("bob")).Expect(0)
	f.MCO("approvals", "run", id).Expect(0)
	f.mark.Expect("web1", "web2")
}
