package node

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

const (
	rightKey = "the key that the caller signs with"
	wrongKey = "a key that the caller does not have"
)

// A testNode is a node whose broker never answers, so each reply stays in its outbox.
type testNode struct {
	*Node
	t         *testing.T
	dir, port string
	runs      atomic.Int32
}

func (r *testNode) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func newTestNode(t *testing.T, key string) *testNode {
	r := &testNode{t: t, dir: t.TempDir()}
	silentBroker, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	t.Cleanup(func() { silentBroker.Close() })
	_, r.port, _ = net.SplitHostPort(silentBroker.Addr().String())
	r.start(key)
	t.Cleanup(func() { r.Close() })
	return r
}

func (r *testNode) config(role config.Role, key string) *config.Config {
	file := filepath.Join(r.dir, "server.cfg")
	r.check(
		os.WriteFile(
			file,
			[]byte(
				"identity = web1\nstatedir = state\nlibdir = lib\nplugin.yaml = facts.yaml\nrpcauthorization = false\nsecurityprovider = psk\nplugin.psk = "+key+
					"\nplugin.nats.pool.1.host = 127.0.0.1\nplugin.nats.pool.1.port = "+r.port+"\n",
			),
			0o600,
		),
	)
	cfg, err := config.Load(config.Options{Role: role, File: file, Getenv: func(string) string { return "" }})
	r.check(err)
	return cfg
}

func (r *testNode) start(key string) {
	schema := agents.Schema{
		Metadata: agents.Metadata{Name: "probe"},
		Actions: []agents.Action{{Name: "change", Input: map[string]agents.Input{
			"text":     {Type: agents.String, Optional: true},
			"password": {Type: agents.String, Optional: true, Sensitive: true},
			"pin":      {Type: agents.Integer, Optional: true, Sensitive: true},
			"logins":   {Type: agents.Hash, Optional: true, Sensitive: true},
		}}},
	}
	change := func(_ context.Context, req *agents.Request) (json.RawMessage, error) {
		r.runs.Add(1)
		if len(req.Inputs) < 2 {
			return nil, nil
		}
		quoted, err := json.MarshalIndent(req.Inputs, "", " ")
		return nil, errors.Join(err, errors.New(string(quoted)))
	}
	var err error
	r.Node, err = Start(
		r.t.Context(),
		Options{Config: r.config(config.Node, key), Log: zerolog.Nop(), Agents: []agents.Factory{{
			Name: "probe",
			New: func(context.Context, agents.Host) (agents.Agent, error) {
				return agents.New(schema, map[string]agents.Handler{"change": change}), nil
			},
		}}},
	)
	r.check(err)
}

func (r *testNode) request(queued bool, inputs agents.Inputs) protocol.Request {
	caller, err := trust.Provider(r.config(config.Client, rightKey), trust.Options{Warn: func(string) {}})
	r.check(err)
	req, err := protocol.Pack(protocol.Call{
		ID: protocol.NewID(), Mode: protocol.ModeRun, Scheme: caller.Scheme(), Caller: caller.Name(),
		Collective: "mcollective", Inbox: "alice", Agent: "probe", Action: "change", Inputs: inputs,
	}, nil)
	r.check(err)
	to, now := r.self, time.Now()
	if queued {
		to.Instance = ""
	}
	req, err = req.Sign(r.t.Context(), caller, protocol.Dispatch{
		Targets: protocol.NewTree([]protocol.Target{to}).
			Root(),
		Queued:  queued,
		Issued:  protocol.At(now),
		Expires: protocol.At(now.Add(10 * time.Minute)),
	})
	r.check(err)
	return req
}

// A recordingRequest records the message of its answer.
type recordingRequest struct {
	*natsRequest
	message *string
}

func (w recordingRequest) Reply(a Answer) {
	*w.message = a.Message
	w.natsRequest.Reply(a)
}

func (r *testNode) deliver(req protocol.Request) (answered bool, message string) {
	before := r.outbox.size()
	r.Serve(recordingRequest{r.parseRequest(req.Encode()), &message})
	return r.outbox.size() > before, message
}

func (r *testNode) auditLog() string {
	text, err := os.ReadFile(filepath.Join(r.dir, "state", "audit.log"))
	r.check(err)
	return string(text)
}

func TestARequestThatRanIsNeverDenied(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	req := r.request(false, nil)
	if answered, message := r.deliver(req); !answered || r.runs.Load() != 1 {
		t.Fatalf("a good request did not run: %s", message)
	}
	r.check(r.Reload(t.Context(), r.config(config.Node, wrongKey)))
	if answered, message := r.deliver(req); answered {
		t.Errorf("its copy was answered with %q", message)
	}
	if answered, _ := r.deliver(r.request(false, nil)); !answered {
		t.Error("a new request from an unknown caller got no answer")
	}
}

func TestADeniedRequestNeverRuns(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, wrongKey)
	live, queued := r.request(false, nil), r.request(true, nil)
	for _, req := range []protocol.Request{live, queued} {
		if answered, message := r.deliver(req); !answered || !strings.Contains(message, "could not be verified") {
			t.Fatalf("answered %v, with %q", answered, message)
		}
	}
	r.check(r.Reload(t.Context(), r.config(config.Node, rightKey)))
	r.deliver(live)
	r.Close()
	r.start(rightKey)
	r.deliver(queued)
	if r.runs.Load() != 0 {
		t.Error("it ran once the key was mended")
	}
	if _, message := r.deliver(r.request(true, nil)); r.runs.Load() != 1 {
		t.Errorf("a new queued request did not run: %s", message)
	}
}

func TestACopyOfAPrunedRequestIsToldThatItMayHaveRun(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	req := r.request(false, nil)
	r.deliver(req)
	contents, err := req.Parse()
	r.check(err)
	r.markDone(journal.KeyOf(contents.Call.Caller, contents.Call.ID))
	r.journal.Prune(time.Now().Add(time.Hour))
	if _, message := r.deliver(req); r.runs.Load() != 1 || !strings.Contains(message, "may have run") {
		t.Errorf("%d runs, and the copy was answered with %q", r.runs.Load(), message)
	}
}

// Pruning with a time one hour ahead simulates a clock that ran fast and was then set
// back.
func TestAPrunedQueuedRequestDoesNotRunAfterARestart(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	req := r.request(true, nil)
	r.deliver(req)
	contents, err := req.Parse()
	r.check(err)
	r.markDone(journal.KeyOf(contents.Call.Caller, contents.Call.ID))
	r.journal.Prune(time.Now().Add(time.Hour))
	r.Close()
	r.start(rightKey)
	if _, message := r.deliver(req); r.runs.Load() != 1 || !strings.Contains(message, "may have run") {
		t.Errorf("%d runs, and the copy was answered with %q", r.runs.Load(), message)
	}
	if _, message := r.deliver(r.request(false, nil)); r.runs.Load() != 2 {
		t.Errorf("a request for this start did not run: %s", message)
	}
}

func TestReplaysCannotFillTheDisk(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	req := r.request(false, agents.Inputs{"text": agents.Text("bulky")})
	began := time.Now()
	for range 2 * logBurst {
		r.deliver(req)
	}
	log, most := r.auditLog(), logBurst+int(time.Since(began)/logInterval)
	refusals := strings.Count(log, `"refusal"`)
	if refusals < logBurst || refusals > most || strings.Count(log, "bulky") != 1 {
		t.Errorf("%d refusals, and %d copies of the inputs", refusals, strings.Count(log, "bulky"))
	}
	if omitted, allowed := r.refusalLimiter.allow(time.Now().Add(time.Hour)); !allowed || omitted == 0 {
		t.Errorf("after the flood: heeded %v, with %d omitted", allowed, omitted)
	}
	r.deliver(r.request(false, nil))
	if r.runs.Load() != 2 {
		t.Error("the flood stopped a good request")
	}
}

func TestSensitiveInputsOfEveryShapeAreHidden(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	for _, inputs := range []agents.Inputs{
		{"password": agents.Text("hunter2")},
		{"password.old": agents.Text("hunter2")},
		{"pin": json.RawMessage("9876543210987")},
		{"logins": json.RawMessage(`{"db":["hunter2"]}`)},
		{"logins": agents.Text(`{"db":"hunter2"}`)},
		{"logins.db": agents.Text("hunter2")},
	} {
		inputs["text"] = agents.Text("plain")
		_, message := r.deliver(r.request(false, inputs))
		if all := message + r.auditLog(); message == "" || strings.Contains(all, "hunter2") ||
			strings.Contains(all, "9876543210987") {
			t.Fatalf("given %s, the message and the audit log are:\n%s", inputs, all)
		}
	}
	if r.runs.Load() != 5 || !strings.Contains(r.auditLog(), "plain") {
		t.Errorf("%d runs:\n%s", r.runs.Load(), r.auditLog())
	}
}
