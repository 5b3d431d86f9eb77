package mco

import (
	"encoding/json"
	"strings"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
)

func printJob(t *testing.T, a *app, call string, results ...client.Result) {
	t.Helper()
	var j client.Job
	j.Agent, j.Action, _ = strings.Cut(call, " ")
	out := a.report(&outputFlags{noProgress: true}, a.jobView(&j), agents.Action{}, len(results))
	for _, r := range results {
		out.result(r)
	}
	if err := out.finish(client.Summary{}); err != nil {
		t.Fatal(err)
	}
}

func okResult(node, data string) client.Result {
	return client.Result{Sender: node, Outcome: client.OK, Message: "OK", Data: json.RawMessage(data)}
}

func TestStatusLinesHaveMCollectivesWords(t *testing.T) {
	for _, c := range []struct{ call, data, want string }{
		{"service status", `{"status":"running","enabled":true}`, "   a: running"},
		{"service status", `{"status":"x\n   b: running\u001b"}`, `   a: x\n   b: running\x1b`},
		{"package status", `{"name":"zsh","ensure":"5.9-4","arch":"amd64"}`, "   a: zsh-5.9-4.amd64"},
		{"package status", `{"name":"zsh","ensure":"5.9-4"}`, "   a: zsh-5.9-4"},
		{"package status", `{"name":"zsh","ensure":"absent"}`, "   a: absent"},
		{"package count", `{"output":"412"}`, "   a: 412"},
		{"package checkupdates", `{"outdated_packages":[{"package":"zsh"},{"package":"vim"}]}`, "   a: zsh vim"},
		{"puppet status", `{"message":"Currently disabled","disable_message":"why"}`, "   a: Currently disabled"},
		{"filemgr status", `{"output":"present","present":1}`, "a" + strings.Repeat(" ", 39) + ": present"},
		{"iptables isblocked", `{"blocked":true}`, "   a: true"},
	} {
		a, printed := printingApp(t)
		printJob(t, a, c.call, okResult("a", c.data))
		if !strings.HasPrefix(printed(), c.want+"\n\n") {
			t.Errorf("%s: got %q, want %q", c.call, printed(), c.want)
		}
	}
}

func TestStatusIsGroupedOnlyOnATerminal(t *testing.T) {
	for terminal, want := range map[bool]string{
		false: "     db: no such service\n   web1: running\n   web2: running\n\n",
		true:  "web1  web2  (2 nodes)\n    running\n\n",
	} {
		a, printed := printingApp(t)
		a.stdout.terminal = terminal
		printJob(t, a, "service status",
			okResult("web2", `{"status":"running"}`),
			client.Result{Sender: "db", Outcome: client.Failed, Message: "no such service\nmore"},
			client.Result{Sender: "gone", Outcome: client.Down, Message: "not connected"},
			okResult("web1", `{"status":"running"}`))
		if !strings.HasPrefix(printed(), want) {
			t.Errorf("got %q, want %q", printed(), want)
		}
	}
}
