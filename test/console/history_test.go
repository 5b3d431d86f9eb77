package console

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

func writeTwoSteps(t *testing.T, f *fleettest.Fleet) string {
	path := filepath.Join(t.TempDir(), "deploy.yaml")
	f.Append(path, "name: deploy", "version: 1", "steps:",
		"  - {name: fetch, nodes: {all: true}, action: shell.run, inputs: {command: echo fetch}}",
		"  - {name: switch, nodes: {all: true}, action: shell.run, inputs: {command: echo switch}}")
	return path
}

func TestHistoryIsSearchedAndPaged(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell", "--user", "alice", "--user", "bob")
	var jobs []string
	call := func(code int, args ...string) {
		f.MCO(args...).Expect(code)
		jobs = append(jobs, "/jobs/"+f.NewestJob())
	}
	call(0, "rpc", "rpcutil", "inventory")
	call(2, "shell", "run", "-I", "node1.lab", "exit 3", "--reason", "<b>Ticket</b> 42")
	call(0, "shell", "run", "-I", "node2.lab", "true", "--config", f.UserConfig("bob"))
	c := consoletest.Start(t, f)
	expectShown(t, c.Await("/history", jobs[2]), `command='exit 3' -I node1.lab --reason '<b>Ticket</b> 42'`, "1 failed")
	listed := func(page string) []string { return slices.Compact(linksIn(page, `/jobs/\w+`)) }
	for query, want := range map[string][]string{
		"node=node1": {jobs[1], jobs[0]}, "caller=bob": {jobs[2]}, "action=rpcutil.inventory": {jobs[0]},
		"outcome=Failed,denied": {jobs[1]}, "changing=1": {jobs[2], jobs[1]}, "search=ticket+42": {jobs[1]},
		"since=1h&node=&caller=alice&caller=bob&action=shell": {jobs[2], jobs[1]}, "until=1h": nil,
	} {
		if got := listed(c.Get("/history?" + query)); !slices.Equal(got, want) {
			t.Errorf("%s lists %v, want %v", query, got, want)
		}
	}
	expectShown(t, c.Get("/history?since=soon"), "since: must be a date", `aria-invalid="true"`)
	older := linksIn(c.Get("/history?limit=2"), `/history\?cursor[^"]+`)
	if len(older) != 1 || !slices.Equal(listed(c.Get(older[0])), jobs[:1]) {
		t.Errorf("the second page, at %v, does not have just the first job", older)
	}

	for range 14 {
		f.MCO("rpc", "rpcutil", "get_fact", "fact=role").Expect(0)
	}
	folded := c.Await("/history?action=get_fact", "polls are left out")
	if n, all := len(listed(folded)), len(listed(c.Get("/history?action=get_fact&polls=1"))); n >= 14 || all != 14 {
		t.Errorf("of 14 polls, %d are listed when folded and %d when not", n, all)
	}

	f.MCO("playbook", "run", writeTwoSteps(t, f)).Expect(0)
	closed := c.Await("/history", "playbook deploy")
	if strings.Contains(closed, "echo switch") {
		t.Error("a run's step is listed beside it")
	}
	expectShown(t, c.Get(linksIn(closed, `/history\?open=\w+`)[0]), "echo fetch", "echo switch")
}

func TestHistoryShowsOnlyTheFirstCallsOfLongRun(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1")
	path := filepath.Join(t.TempDir(), "long.yaml")
	f.Append(path, "name: long", "version: 1", "steps:")
	for i := range 52 {
		f.Append(path, fmt.Sprintf("  - {name: s%d, nodes: {all: true}, action: rpcutil.ping}", i))
	}
	f.MCO("playbook", "run", path).Expect(0)
	c := consoletest.Start(t, f)
	open := linksIn(c.Await("/history", "history-toggle"), `/history\?open=\w+`)[0]
	if n := strings.Count(c.Await(open, "and 2 more calls"), `<tr id="step-`); n != 50 {
		t.Errorf("%d calls are listed", n)
	}
}
