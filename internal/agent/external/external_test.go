//go:build unix

package external

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/internal/testkit/agenttest"
)

const description = `{
  "metadata": {"name": "demo", "version": "1.0.0", "timeout": 60, "provider": "external"},
  "actions": [{
    "action": "run",
    "input": {
      "count": {"type": "int", "optional": true, "default": 2},
      "word": {"type": "string", "optional": true, "default": null, "validation": "(?-mix:^[a-z]+$)", "maxlength": 0},
      "tags": {"type": "string", "optional": true, "validation": "puppet_tags", "maxlength": 9},
      "token": {"type": "string", "optional": true, "sensitive": true}
    },
    "output": {"seen": {"default": "nothing"}},
    "aggregate": [{"function": "summary", "args": ["seen"]}, {"function": "summary", "args": ["seen"]}]
  }]
}`

// script returns a program that activates, and runs body for a call.
func script(body string) string {
	return "#!/bin/sh\ncase $CHORIA_EXTERNAL_PROTOCOL in *activation_request) echo '{\"activate\":true}' " +
		">\"$2\"; exit;; esac\n" + body + "\n"
}

type site struct {
	*Scanner
	t   *testing.T
	lib string
	log *bytes.Buffer
}

func newSite(t *testing.T, more ...Kind) site {
	s := site{t: t, lib: t.TempDir(), log: new(bytes.Buffer)}
	s.Scanner = NewScanner([]string{filepath.Join(s.lib, "early"), s.lib}, func(string) agents.Host {
		return agents.Host{
			ConfigDir: s.lib, Log: zerolog.New(zerolog.SyncWriter(s.log)), Facts: func() json.RawMessage {
				return []byte(`{"role":"web"}`)
			},
		}
	}, more...)
	return s
}

// install replaces a file, as a package or Puppet would.
func (s site) install(name, content string) {
	path := filepath.Join(s.lib, name)
	agenttest.Write(s.t, path+".new", content, 0o755)
	if err := os.Rename(path+".new", path); err != nil {
		s.t.Fatal(err)
	}
}

func (s site) demo(body string) agents.Agent {
	s.t.Helper()
	s.install("mcollective/agent/demo.json", description)
	s.install("mcollective/agent/demo", script(body))
	return s.only()
}

func (s site) only() agents.Agent {
	s.t.Helper()
	s.Poll(s.t.Context())
	active, inactive := s.Agents()
	if len(active) != 1 || len(inactive) != 0 {
		s.t.Fatalf("%d agents are active; inactive: %v", len(active), inactive)
	}
	return active[0]
}

func TestProtocol(t *testing.T) {
	t.Setenv("BROKER_PASSWORD", "hunter2")
	s := newSite(t)
	agent := s.demo(`test "$1 $2 $3" = "$CHORIA_EXTERNAL_REQUEST $CHORIA_EXTERNAL_REPLY $CHORIA_EXTERNAL_PROTOCOL" || exit 9
printf '{"statuscode":0,"statusmsg":"OK","data":{"seen":{"request":%s,"facts":%s,"config":"%s","file":"%s","leak":"%s"}}}' \
  "$(cat "$1")" "$(cat "$CHORIA_EXTERNAL_FACTS")" "$CHORIA_EXTERNAL_CONFIG" "$1" "$BROKER_PASSWORD" >"$2"`)
	var seen struct {
		Request            map[string]json.RawMessage
		Facts              json.RawMessage
		Config, File, Leak string
	}
	req := agents.Request{
		Action:     "run",
		Sender:     "desk.example.com",
		Collective: "mcollective",
		Time:       time.Unix(1700000000, 0),
		TTL:        time.Minute,
	}
	if err := json.Unmarshal([]byte(agenttest.Wrap(t, agent).Send(req, "word=abc", "tags=a,b").OK().
		Text("seen")), &seen); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{
		"$schema":  `"https://choria.io/schemas/mcorpc/external/v1/rpc_request.json"`,
		"protocol": `"io.choria.mcorpc.external.v1.rpc_request"`,
		"agent":    `"demo"`, "action": `"run"`, "msgtime": "1700000000", "senderid": `"desk.example.com"`,
		"callerid":   `"cert=tester"`,
		"collective": `"mcollective"`,
		"ttl":        "60",
		"data":       `{"count":2,"tags":"a,b","word":"abc"}`,
	} {
		if got := string(seen.Request[key]); got != want {
			t.Errorf("%s is %s, want %s", key, got, want)
		}
	}
	if len(seen.Request["requestid"]) < 10 || string(seen.Facts) != `{"role":"web"}` ||
		seen.Config != filepath.Join(s.lib, "plugin.d/demo") || seen.Leak != "" {
		t.Errorf("the program saw %+v", seen)
	}
	if _, err := os.Stat(filepath.Dir(seen.File)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the call's files were left behind: %v", err)
	}
	agenttest.Wrap(t, agent).Call("run", "word=ABC").Invalid("must match")
	agenttest.Wrap(t, agent).Call("run", "tags=a;b").Invalid("must not contain")
	if got := len(agent.Schema().Actions[0].Aggregate); got != 1 {
		t.Errorf("%d aggregates remain", got)
	}
}

func TestReplies(t *testing.T) {
	for _, c := range []struct {
		body    string
		status  agents.Status
		message string
	}{
		{`echo '{}' >"$2"`, agents.OK, ""},
		{`printf '\377\376{\0}\0' >"$2"`, agents.OK, ""},
		{`echo '{"statuscode":4,"statusmsg":"no good","data":[]}' >"$2"`, agents.InvalidInput, "no good"},
		{`echo '{"statuscode":1}' >"$2"`, agents.Failed, "gave no reason"},
		{`echo '{"statuscode":77}' >"$2"`, agents.Failed, "statuscode 77"},
		{`echo '{"statuscode":"0"}' >"$2"`, agents.Failed, "statuscode has the wrong type"},
		{`echo '{"data":"text"}' >"$2"`, agents.Failed, "not a JSON object"},
		{`echo null >"$2"`, agents.Failed, "not a JSON object"},
		{`echo '{"data":' >"$2"`, agents.Failed, "not JSON"},
		{`echo '{}'`, agents.Failed, "not on stdout"},
		{`rm "$2"; mkfifo "$2"`, agents.Failed, "removed its reply file"},
		{`dd if=/dev/null of="$2" bs=1048576 seek=65`, agents.Failed, "limit of 64 MiB"},
		{`echo '{}' >"$2"; echo oops >&2; exit 3`, agents.Failed, "demo exited with status 3: oops"},
		{`kill -9 $$`, agents.Failed, "signal KILL"},
	} {
		t.Run(c.message, func(t *testing.T) {
			reply := agenttest.Wrap(t, newSite(t).demo(c.body)).Call("run")
			switch c.status {
			case agents.OK:
				reply.OK("seen=nothing")
			case agents.InvalidInput:
				reply.Invalid(c.message)
			default:
				reply.Fails(c.message, "seen=nothing")
			}
		})
	}
}

func TestAHangIsStopped(t *testing.T) {
	agent := newSite(t).demo("sleep 600")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := agent.Run(ctx, &agents.Request{Action: "run"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestSensitiveInputsStayOutOfLogs(t *testing.T) {
	s := newSite(t)
	agent := s.demo(`cat "$1" >&2; exit 1`)
	_, err := agent.Run(t.Context(), &agents.Request{
		Action: "run", Inputs: agents.Inputs{"token": agents.Text("hunter2")},
	})
	agenttest.Wrap(t, agent).Call("run", "word=harmless").Fails("harmless")
	if log := s.log.String(); err == nil || strings.Contains(err.Error()+log, "hunter2") ||
		!strings.Contains(log, "harmless") {
		t.Errorf("the message is %q and the log:\n%s", err, log)
	}
}

func TestLayouts(t *testing.T) {
	built := fmt.Sprintf("demo-%s_%s", runtime.GOOS, runtime.GOARCH)
	for _, files := range [][2]string{
		{"mcollective/agent/demo/demo.json", "mcollective/agent/demo/demo"},
		{"mcollective/agent/demo.json", "mcollective/agent/demo/" + built},
		{"mcollective/agent/demo/demo.json", "mcollective/agent/demo/demo/" + built},
		{"agent/demo.json", "agent/demo"},
		{"demo.json", "demo"},
	} {
		s := newSite(t)
		s.install("early/mcollective/agent/demo.json", description)
		s.install("early/mcollective/agent/demo", script("exit 1"))
		s.install("package.json", "[not an agent")
		s.install(files[0], "\ufeff"+strings.ReplaceAll(description, "\n", "\r\n"))
		s.install(files[1], script(`echo '{}' >"$2"`))
		agenttest.Wrap(t, s.only()).Call("run").OK()
	}
}

func TestInactiveAgentsSayWhy(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(description, old, with, 1) }
	for _, c := range []struct{ description, program, want string }{
		{edit(`"action": "run",`, `"action": "run"`), script(""), "demo.json:5: invalid character"},
		{edit(`60`, `"60"`), script(""), "demo.json:2: metadata.timeout cannot be a JSON string"},
		{edit(`"demo"`, `"other"`), script(""), `metadata.name is "other"`},
		{edit(`"external"`, `""`), script(""), `provider must be "external"`},
		{edit(`"int"`, `"text"`), script(""), `input count: the type "text"`},
		{edit(`"action"`, `"name"`), script(""), "action 1 needs a name"},
		{description, "", "has no program named demo"},
		{description, "#!/bin/sh\r\n", "CRLF"},
		{description, "#!/bin/sh\nexit 2", "activation check failed: demo exited with status 2"},
		{description, "#!/bin/sh\necho '{}' >$2", "did not answer"},
		{description, "#!/bin/sh\necho '{\"activate\":false}' >$2", "declined"},
	} {
		s := newSite(t)
		s.install("demo.json", c.description)
		if c.program != "" {
			s.install("demo", c.program)
		}
		s.Poll(t.Context())
		if active, inactive := s.Agents(); len(active) > 0 || !strings.Contains(inactive["demo"], c.want) {
			t.Errorf("got %v, want %q", inactive, c.want)
		}
	}
	if CheckName("rpcutil") == nil || CheckName("a.b") == nil || CheckName("my_agent2") != nil {
		t.Error("CheckName misjudges a name")
	}
}

func TestReloading(t *testing.T) {
	s := newSite(t)
	poll := func(want bool, why string) {
		t.Helper()
		changed := s.Poll(t.Context())
		if _, inactive := s.Agents(); changed != want || !strings.Contains(inactive["demo"], why) ||
			why == "" && len(inactive) > 0 {
			t.Fatalf("changed is %v, and inactive %v; want %v and %q", changed, inactive, want, why)
		}
	}
	poll(false, "")
	first := s.demo("")
	poll(false, "")
	if s.only() != first {
		t.Error("an unchanged agent was loaded again")
	}
	s.install("mcollective/agent/demo.json", strings.Replace(description, "1.0.0", "1.1.0", 1))
	poll(true, "")
	if got := s.only().Schema().Metadata.Version; got != "1.1.0" {
		t.Errorf("the version is still %s", got)
	}
	program := filepath.Join(s.lib, "mcollective/agent/demo")
	for mode, why := range map[os.FileMode]string{0o644: "chmod +x", 0o777: "any user can change"} {
		agenttest.Write(t, program, script(""), mode)
		poll(true, why)
		poll(false, why)
	}
	s.install("mcollective/agent/demo",
		"#!/bin/sh\ntest -e \"$CHORIA_EXTERNAL_CONFIG\" && on=true\necho \"{\\\"activate\\\":${on:-false}}\" >$2")
	poll(true, "declined")
	s.install("plugin.d/demo", "")
	poll(true, "")
	os.RemoveAll(filepath.Join(s.lib, "mcollective"))
	poll(true, "")
	if active, _ := s.Agents(); len(active) > 0 {
		t.Error("a removed agent is still active")
	}
}

func TestAFailedLoadIsTriedAgain(t *testing.T) {
	loads := 0
	s := newSite(t, Kind{Extension: ".rb", Load: func(_ context.Context, src Source) (agents.Agent, error) {
		loads++
		if loads == 1 {
			return nil, errors.New("busy")
		}
		return agents.New(agents.Schema{Metadata: agents.Metadata{Name: src.Name}}, nil), nil
	}})
	// As Choria packages a Ruby agent: its JSON description is not for this package.
	s.install("mcollective/agent/demo.json", strings.Replace(description, `"external"`, `""`, 1))
	s.install("mcollective/agent/demo.rb", "")
	if !s.Poll(t.Context()) || s.Poll(t.Context()) || loads != 1 {
		t.Fatalf("after two polls there were %d loads", loads)
	}
	s.entries["demo"].retryAt = time.Now()
	s.only()
}

func FuzzDescription(f *testing.F) {
	f.Add(description)
	f.Fuzz(func(t *testing.T, text string) {
		var schema agents.Schema
		if json.Unmarshal([]byte(text), &schema) != nil || normalizeSchema("demo", &schema, zerolog.Nop()) != nil {
			return
		}
		if _, err := json.Marshal(schema); err != nil {
			t.Errorf("an accepted description cannot be registered: %v", err)
		}
	})
}
