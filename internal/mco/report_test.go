package mco

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// printingApp returns an app whose streams are one file, and a way to read that.
func printingApp(t *testing.T) (*app, func() string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	a := &app{getenv: func(string) string { return "" }}
	a.stdout, a.stderr = newStreams(file, file, a.getenv)
	return a, func() string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
}

func sampleResults() ([]client.Result, client.Summary) {
	result := func(node string, outcome client.Outcome, message, data string) client.Result {
		return client.Result{Sender: node, Outcome: outcome, Message: message, Data: json.RawMessage(data)}
	}
	all := []client.Result{
		result("e", client.Failed, "broke\x1b[2J\nmore", `{"status":"stopped"}`),
		result("c", client.OK, "OK", "{\"status\":\"\u009b\x7f\u202e\"}"),
		result("b", client.OK, "OK", `{"status":"running"}`),
		result("a", client.OK, "OK", `{"status":"running"}`),
		result("d", client.Down, "not connected", `{}`),
	}
	return all, client.Summary{
		Targets: 5,
		NotOK:   []client.Result{all[4], all[0]},
		Counts:  map[client.Outcome]int{client.OK: 3, client.Failed: 1, client.Down: 1},
	}
}

func printSample(t *testing.T, flags outputFlags) string {
	a, printed := printingApp(t)
	results, summary := sampleResults()
	action := agents.Action{
		Output:    map[string]agents.Output{"status": {DisplayAs: "Status"}},
		Aggregate: []agents.Aggregate{agents.Summarize("summary", "status")},
	}
	out := a.report(&flags, a.grouped(nil), action, len(results))
	for _, r := range results {
		out.result(r)
	}
	if err := out.finish(summary); err != nil {
		t.Fatal(err)
	}
	return printed()
}

func TestReportGroupsRepliesAndEndsWithFailures(t *testing.T) {
	const want = `a  b  (2 nodes)
    Status: running

c
    Status: \u009b\x7f\u202e

e  failed
    Status: stopped
    more

Summary of Status:
             running = 2
             stopped = 1
    \u009b\x7f\u202e = 1

Finished processing 4 / 5 hosts: 3 ok, 1 down, 1 failed

down: not connected
    d
failed: broke\x1b[2J
    e
`
	if got := printSample(t, outputFlags{}); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestJSONKeepsANodesTextButNotItsControlCharacters(t *testing.T) {
	text := printSample(t, outputFlags{json: true, sort: true})
	var entries []struct{ Data struct{ Status string } }
	err := json.Unmarshal([]byte(text), &entries)
	if err != nil || len(entries) != 5 || entries[2].Data.Status != "\u009b\x7f\u202e" {
		t.Errorf("%s: %v", text, err)
	}
	if strings.ContainsAny(text, "\x1b\u009b\x7f\u202e") {
		t.Errorf("%q", text)
	}
	if lines := printSample(t, outputFlags{jsonl: true, onlyErrors: true}); strings.Count(lines, "\n") != 2 {
		t.Errorf("got %s", lines)
	}
}
