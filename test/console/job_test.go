package console

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// failedJob runs a command that fails on every node, and returns its job's page. A retry runs script.
func failedJob(t testing.TB, f *fleettest.Fleet, script string, flags ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "script")
	f.Append(file, "exit 3")
	f.MCO(append([]string{"shell", "run", "--all", "sh " + file}, flags...)...).Expect(2)
	fleettest.Check(t, os.WriteFile(file, []byte(script+"\n"), 0o600))
	return "/jobs/" + f.NewestJob()
}

// A gate holds the commands that wait for it.
type gate string

func newGate(t testing.TB) gate { return gate(t.TempDir()) }

func (g gate) wait() string {
	return fmt.Sprintf("while [ -d %s ] && [ ! -e %[1]s/open ]; do sleep 0.1; done", g)
}

func (g gate) open(f *fleettest.Fleet) { f.Append(filepath.Join(string(g), "open")) }

// askJob presses a button of a job's page, and returns the dialog and the form that confirms it.
func askJob(t *testing.T, c *consoletest.Console, page, button string, form url.Values) (string, url.Values) {
	t.Helper()
	form.Set("once", consoletest.Key(t, c.Get(page)))
	reply := c.Act(page+"/"+button, form)
	if reply.Dialog == "" {
		t.Fatalf("%s asked nothing: %+v", button, reply)
	}
	form.Set("once", consoletest.Key(t, reply.Dialog))
	if match := regexp.MustCompile(`name="confirmed" value="(\w+)"`).FindStringSubmatch(reply.Dialog); match != nil {
		form.Set("confirmed", match[1])
	}
	return reply.Dialog, form
}

// confirmJob presses a button of a job's page, and confirms the question.
func confirmJob(t *testing.T, c *consoletest.Console, page, button, question string) consoletest.Reply {
	t.Helper()
	dialog, form := askJob(t, c, page, button, url.Values{})
	if !strings.Contains(dialog, question) {
		t.Fatalf("the dialog lacks %q:\n%s", question, dialog)
	}
	reply := c.Act(page+"/"+button, form)
	if again := c.Act(page+"/"+button, form); reply.Error != "" || again != reply {
		t.Fatalf("%s answered %+v, and then %+v", button, reply, again)
	}
	return reply
}

func expectInOrder(t *testing.T, html string, texts ...string) {
	t.Helper()
	rest := html
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("%q is missing, or out of order, in:\n%s", text, html)
		}
	}
}

func TestJobGroupsAndSearchesResults(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "3", "--agents", "shell", "--user", "admin", "--user", "dev")
	const command = `if [ $LC_TEST_NODE = node3.lab ]; then echo "<i>Bro"ken; exit 1; fi; echo fi""ne`
	f.MCO("shell", "run", "--all", "--reason", "<b>why</b>", command).Expect(2)
	page := "/jobs/" + f.NewestJob()
	c := consoletest.Start(t, f)
	html := c.Await(page[:14], `data-phase="ended"`, "1 not ok", "&lt;b&gt;why")
	expectInOrder(t, html, "job-groups", "1 node<", "node3.lab", "&lt;i&gt;Broken", "2 nodes", "node1.lab", "node2.lab", "fine")
	for query, want := range map[string]string{
		"search=BROKEN": "2", "search=node2": "1", "state=ok": "0 1", "like=node1.lab": "0 1", "state=ok&search=broken": "",
	} {
		var rows []string
		for _, row := range regexp.MustCompile(`id="target-(\d+)"`).FindAllStringSubmatch(c.Get(page+"?tab=nodes&"+query), -1) {
			rows = append(rows, row[1])
		}
		if got := strings.Join(rows, " "); got != want {
			t.Errorf("%s lists the targets %q, want %q", query, got, want)
		}
	}
	c.Await(page+"?node=other", "not a target of this job")

	f.User = "dev"
	if html := consoletest.Start(t, f).Await(page, "broker.auditors"); strings.Contains(html, "fine") {
		t.Errorf("another caller reads the job:\n%s", html)
	}
}

func TestJobFromShellIsFollowedAndStopped(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell")
	mark := f.Mark()
	rollout := f.StartMCO(mark.Hold("--all", "--batch", "1")...)
	mark.Await("node1.lab")
	page := "/jobs/" + f.NewestJob()
	c := consoletest.Start(t, f)
	c.Await(page, `data-phase="live"`, "0 of 2 done")
	confirmJob(t, c, page, "stop", "Stop shell run on 2 nodes?")
	mark.Release()
	rollout.Wait().Expect(2)
	c.Await(page, `data-phase="ended"`, "<b>1</b> ok", "<b>1</b> skipped", "Cancelled by")
	mark.Expect("node1.lab")

	retry := confirmJob(t, c, page, "retry", "Run shell run again on 1 node?").Redirect
	c.Await(retry, "all ok")
	mark.Expect("node1.lab", "node2.lab")
}

func TestJobOfConsoleKeepsStepsAndLockAndIsKilled(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "3", "--agents", "shell")
	page := failedJob(t, f, "echo be''gun; "+newGate(t).wait(), "--batch", "1", "--lock", "deploy")
	c := consoletest.Start(t, f)
	c.Await(page, "job-retry")
	page = confirmJob(t, c, page, "retry", "--batch 1").Redirect
	c.Await(page, "Batch 1 of 3", "<b>2</b> pending", "begun")
	if other := f.MCO("shell", "run", "--all", "--lock", "deploy", "true"); !strings.Contains(other.Stderr, "deploy") {
		t.Errorf("the retry does not hold the lock: %v", other)
	}
	confirmJob(t, c, page, "kill", "Kill shell run on 1 node?")
	c.Await(page, `data-phase="ended"`, "was stopped on 1 node", "<b>1</b> failed", "<b>2</b> skipped")
	f.MCO("shell", "run", "--all", "--lock", "deploy", "true").Expect(0)
}

func TestEndingConsoleActsAsInterrupt(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell")
	g := newGate(t)
	page := failedJob(t, f, "echo be''gun; "+g.wait(), "--batch", "1")
	c := consoletest.Start(t, f)
	c.Await(page, "job-retry")
	page = confirmJob(t, c, page, "retry", "on 2 nodes?").Redirect
	c.Await(page, "begun")
	c.Signal(syscall.SIGTERM)
	c.AwaitOutput("finishing what has started")
	g.open(f)
	c.Wait()
	f.MCO("jobs", "show", strings.TrimPrefix(page, "/jobs/")).Expect(2, "1 ok, 1 skipped")
}

func TestJobOutputIsWindowedAndWhole(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	page := failedJob(t, f, "seq -f 'line %g of the output.' 100000; printf unended")
	c := consoletest.Start(t, f)
	c.Await(page, "job-retry")
	page = confirmJob(t, c, page, "retry", "on 1 node?").Redirect
	html := c.Await(page+"?tab=output", `data-phase="ended"`, "99,802–100,001 of 100,001 lines", "unended")
	if len(html) > 100<<10 {
		t.Errorf("the page has %d bytes", len(html))
	}
	html = c.Get(page + "?node=node1.lab&line=70000")
	expectInOrder(t, html, `id="line-70000"`, "line 70000 of", `id="line-70199"`, "line 70199 of", "line=70200")
	expectInOrder(t, c.Get(page+"?line=500"), `id="line-500"`) // The link of a page that had no result yet.
	html = c.Get(page + "?tab=output&search=LINE+54321+")
	expectInOrder(t, html, `id="line-54321"`, "<mark>line 54321</mark>", "of 1 line<")
	lines := strings.Split(c.Get(page+"/output?tab=output"), "\n")
	for i := range 100000 {
		if want := fmt.Sprintf("node1.lab stdout: line %d of the output.", i+1); lines[i] != want {
			t.Fatalf("the download has %q in place of %q", lines[i], want)
		}
	}
}

func TestPagesOfLongLinesAreSmallAndLoseNoLine(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	page := failedJob(t, f, `yes '`+strings.Repeat(`"`, 1900)+`' | head -n 250`)
	c := consoletest.Start(t, f)
	c.Await(page, "job-retry")
	page = confirmJob(t, c, page, "retry", "on 1 node?").Redirect
	last := c.Await(page+"?tab=output", `data-phase="ended"`, `id="line-250"`)
	if results := c.Get(page); len(last) > 350e3 || len(results) > 30e3 {
		t.Errorf("the output has %d bytes, and the results %d", len(last), len(results))
	}
	for start, button := range map[string]string{"1": "later", "last": "earlier"} {
		link := regexp.MustCompile(`id="lines-` + button + `"[^>]*line=(\d+)`)
		seen := map[string]bool{}
		for next := []string{"", start}; next != nil; {
			html := c.Get(page + "?tab=output&line=" + next[1])
			for _, id := range regexp.MustCompile(`id="line-\d+"`).FindAllString(html, -1) {
				seen[id] = true
			}
			next = link.FindStringSubmatch(html)
		}
		if len(seen) != 250 {
			t.Errorf("the %s pages have %d lines", button, len(seen))
		}
	}
}

func TestRetryLeavesOutSilentTargets(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	mark := f.Mark()
	f.MCO(mark.Hold("--all", "--timeout", "1s")...).Expect(3)
	page := "/jobs/" + f.NewestJob()
	c := consoletest.Start(t, f)
	c.Await(page, "<b>1</b> silent")
	dialog, form := askJob(t, c, page, "retry", url.Values{})
	if form.Has("confirmed") || !strings.Contains(dialog, "leaves out 1 silent target") {
		t.Errorf("a silent target is offered:\n%s", dialog)
	}
	_, form = askJob(t, c, page, "retry", url.Values{"silent": {"yes"}})
	form.Del("silent") // The confirmation is then for other targets than the retry has.
	if reply := c.Act(page+"/retry", form); !strings.Contains(reply.Error, "nothing was run") {
		t.Errorf("the answer is %+v", reply)
	}
	_, form = askJob(t, c, page, "retry", url.Values{"silent": {"yes"}})
	c.Act(page+"/retry", form)
	mark.Await("node1.lab", "node1.lab")

	t.Log("a late result replaces the silence")
	mark.Release()
	c.Await(page, "all ok")
}

func TestRetryTakesSensitiveInputWithItsLinesOrByReference(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "filemgr")
	file := filepath.Join(t.TempDir(), "later", "key")
	f.Append(filepath.Dir(file), "a file in the place of the folder")
	f.MCO("rpc", "filemgr", "put", "--all", "file="+file, "content=first").Expect(2)
	fleettest.Check(t, os.Remove(filepath.Dir(file)))
	fleettest.Check(t, os.Mkdir(filepath.Dir(file), 0o700))
	page := "/jobs/" + f.NewestJob()
	c := consoletest.Start(t, f)
	c.Await(page, "job-retry")
	retry := func(fields url.Values) consoletest.Reply {
		dialog, form := askJob(t, c, page, "retry", fields)
		// A browser removes the line breaks of what is pasted into any other control.
		if !regexp.MustCompile(`<textarea [^>]*name="in.content"`).MatchString(dialog) {
			t.Fatalf("the dialog cannot take several lines:\n%s", dialog)
		}
		return c.Act(page+"/retry", form)
	}
	for _, fields := range []url.Values{
		{}, {"secret.content": {"hunter2"}}, {"in.content": {"hunter2"}, "secret.content": {"data://key"}},
	} {
		if reply := retry(fields); reply.Error == "" || strings.Contains(reply.Error, "hunter2") {
			t.Errorf("%v is answered with %+v", fields, reply)
		}
	}
	c.Await(retry(url.Values{"secret.content": {"data://key"}}).Redirect, `data-phase="ended"`, "data://key")
	c.Await(retry(url.Values{"in.content": {"one\r\ntwo\r\n"}}).Redirect, "all ok")
	if got := fleettest.Read(t, file); got != "one\ntwo\n" {
		t.Errorf("the file has %q", got)
	}
}

func TestLongInputIsMarkedAsCut(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	f.MCO("shell", "run", "--all", "true #"+strings.Repeat("x", 4086)).Expect(0)
	consoletest.Start(t, f).Await("/jobs/"+f.NewestJob(), "xx… (100 more bytes)")
}

func TestDroppedJobIsExplained(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell")
	page := failedJob(t, f, "", "--reason", "long ago")
	f.Broker.Stop()
	f.Append(f.BrokerConfig(), "broker.jobs.max_age = 1s")
	f.StartBroker()
	fleettest.Eventually(t, "the record is dropped", func() bool {
		return strings.Contains(f.MCO("jobs", "show", strings.TrimPrefix(page, "/jobs/")).Stderr, "outputs were dropped")
	})
	html := consoletest.Start(t, f).Await(page, "dropped the outputs", "<b>2</b> failed", "node2.lab", "long ago")
	if strings.Contains(html, "job-retry") {
		t.Error("a job without a record offers a retry")
	}
}
