package wire

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/agents"
	"example.org/muster/internal/legacy/plain"
)

func TestStandardAgentsAnswerRubyAsTheOfficialOnesDo(t *testing.T) {
	for _, c := range []struct {
		call, data string
		status     agents.Status
		// The outputs in YAML, and the status, that a Ruby client gets.
		want       string
		wantStatus agents.Status
	}{
		{call: "package checkupdates", data: `{"outdated_packages":[{"package":"bash"}]}`,
			want: `{":outdated_packages": [{":package": bash}]}`},
		{call: "package apt_update", data: `{"outdated_packages":null}`, want: `{":outdated_packages": null}`},
		{call: "process list", data: `{"pslist":[{"pid":1,"rss":4096}]}`,
			want: `{":pslist": [{":pid": 1, ":rss": 4, pid: 1, rss: 4}]}`},
		{call: "shell list", data: `{"jobs":{"h":{"status":"running"}}}`, want: `{":jobs": {h: {":status": ":running"}}}`},
		{call: "shell status", data: `{"status":"stopped","more":false}`, want: `{":status": ":stopped", ":more": false}`},
		{call: "shell status", data: `{"status":"stopped","more":true}`, want: `{":status": ":running", ":more": true}`},
		{call: "shell run", data: `{"stdout":"?","stdout_base64":"/w=="}`,
			want: `{":stdout": !binary "/w==", ":stdout_base64": null}`},
		{call: "shell run", data: `{"exitcode":3,"signal":"","success":false}`, status: agents.Failed,
			want: `{":exitcode": 3, ":signal": "", ":success": true}`},
		{call: "shell run", data: `{"timed_out":true,"success":false}`, status: agents.Failed,
			want: `{":timed_out": true, ":success": false}`},
		{call: "shell run", data: `{"exitcode":null}`, status: agents.Failed,
			want: `{":exitcode": null}`, wantStatus: agents.Failed},
		{call: "nettest connect", data: `{"connect_status":"Unreachable"}`, status: agents.Failed,
			want: `{":connect_status": Unreachable}`},
		{call: "nettest connect", data: `{"connect_status":"Name Not Resolved"}`, status: agents.Failed,
			want: `{":connect_status": Name Not Resolved}`, wantStatus: agents.Failed},
		{call: "nrpe runallcommands", data: `{"commands":{"disk":{"exitcode":2}}}`, status: agents.Failed,
			want: `{":commands": {disk: {":exitcode": 2}}}`},
		{call: "puppet last_run_summary", data: `{"summary":{"time":{}}}`, want: `{":summary": {time: {}}}`},
	} {
		call := Call{FromRuby: true}
		call.Agent, call.Action, _ = strings.Cut(c.call, " ")
		answer := Answer{Status: c.status, Data: json.RawMessage(c.data)}
		body := must(answer.Body(call)).(plain.Hash)
		want := must(plain.YAML{}.Decode([]byte(c.want)))
		if diff := cmp.Diff(symbols(want), body.Get("data")); diff != "" {
			t.Errorf("%s %s: %s", c.call, c.data, diff)
		}
		if got := body.Get("statuscode"); got != plain.Int(int64(c.wantStatus)) {
			t.Errorf("%s %s has the status %v, want %d", c.call, c.data, got, c.wantStatus)
		}

		call.FromRuby = false
		ours := must(Reply{Body: must(answer.Body(call))}.Answer())
		if string(ours.Data) != c.data || ours.Status != c.status {
			t.Errorf("%s %s reaches Muster's client as %s with the status %d", c.call, c.data, ours.Data, ours.Status)
		}
	}
}

// symbols turns each string that starts with a colon into a symbol.
func symbols(v plain.Value) plain.Value {
	switch v := v.(type) {
	case plain.String:
		if name, ok := strings.CutPrefix(string(v), ":"); ok {
			return plain.Symbol(name)
		}
	case plain.Hash:
		for i, p := range v {
			v[i].Key = symbols(p.Key)
		}
	}
	return replaceEach(v, symbols)
}

func TestAFilesTimesReachRubyAsTimes(t *testing.T) {
	answer := Answer{Data: json.RawMessage(`{"mtime":"1970-01-01 00:00:05","mtime_seconds":5}`)}
	body := must(answer.Body(Call{Agent: "filemgr", Action: "status", FromRuby: true})).(plain.Hash)
	if got := body.Get("data").(plain.Hash).Get("mtime"); got != (plain.Time{UnixMicro: 5e6}) {
		t.Errorf("got %#v", got)
	}
}

func TestAnAgentGetsNoTypedInputThatThePolicyDidNotSee(t *testing.T) {
	kept := plain.Field("rows", plain.Array{plain.Hash{plain.Field("item", plain.Symbol("bolt"))}})
	last := plain.Entry("twice", plain.String("seen"))
	call := must(Request{Agent: "stock", Body: plain.Hash{
		textField("agent", "stock"), textField("action", "rows"),
		plain.Field("data", plain.Hash{
			kept, textField("twice", "hidden"), last, textField("converted", "1"),
			plain.Field("nested", plain.Array{plain.Hash{textField("k", "hidden"), plain.Entry("k", plain.String("seen"))}}),
		}),
	}}.Call())
	call.Inputs["converted"] = json.RawMessage("1")
	if diff := cmp.Diff(plain.Hash{kept, last}, call.Typed.Inputs(call.Inputs)); diff != "" {
		t.Error(diff)
	}
}
