//go:build unix

package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/node"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

// withAgent runs one node in this process, with an agent named probe whose
// actions all take the same optional inputs.
func withAgent(t *testing.T, timeout int, handlers map[string]agents.Handler) (*fleettest.Fleet, *node.Node) {
	f := fleettest.New(t, "--nodes", "1", "--agents", "probe")
	schema := agents.Schema{Metadata: agents.Metadata{Name: "probe", Timeout: timeout}}
	for name := range handlers {
		schema.Actions = append(schema.Actions, agents.Action{Name: name, ReadOnly: true, Input: map[string]agents.Input{
			"size":     {Type: agents.Integer, Optional: true},
			"text":     {Type: agents.String, Optional: true},
			"password": {Type: agents.String, Optional: true, Sensitive: true},
		}})
	}
	f.StartBroker()
	cfg, err := config.Load(config.Options{Role: config.Node, File: f.NodeFile(node1, "server.cfg")})
	fleettest.Check(t, err)
	n, err := node.Start(t.Context(), node.Options{Config: cfg, Log: zerolog.Nop(), Agents: []agents.Factory{{
		Name: "probe",
		New:  func(context.Context, agents.Host) (agents.Agent, error) { return agents.New(schema, handlers), nil },
	}}})
	fleettest.Check(t, err)
	t.Cleanup(n.Close)
	f.AwaitOnline(node1)
	return f, n
}

func call(t *testing.T, c *client.Client, action string, inputs agents.Inputs) (result client.Result) {
	req := client.Request{Agent: "probe", Action: action, Inputs: inputs, Timeout: fleettest.Patience}
	if _, err := c.Call(t.Context(), req, client.Observer{Result: func(r client.Result) { result = r }}); err != nil {
		t.Error(err)
	}
	return result
}

func TestMisbehavingActionsFail(t *testing.T) {
	t.Parallel()
	f, _ := withAgent(t, 1, map[string]agents.Handler{
		"panic":   func(context.Context, *agents.Request) (json.RawMessage, error) { panic("boom") },
		"hang":    func(context.Context, *agents.Request) (json.RawMessage, error) { <-t.Context().Done(); return nil, nil },
		"rubbish": func(context.Context, *agents.Request) (json.RawMessage, error) { return []byte("[oops"), nil },
		"quote": func(_ context.Context, req *agents.Request) (json.RawMessage, error) {
			return nil, errors.New("wrong password " + string(req.Inputs["password"]))
		},
	})
	c := f.Client()
	for action, want := range map[string]string{"panic": "crashed: boom", "hang": "timed out after 1s", "rubbish": "not a JSON object", "quote": `wrong password "[masked]"`} {
		r := call(t, c, action, agents.Inputs{"password": agents.Text("hunter2"), "text": agents.Text("plain")})
		if r.Outcome != client.Failed || !strings.Contains(r.Message, want) {
			t.Errorf("%s: %s, %q; want a failure with %q", action, r.Outcome, r.Message, want)
		}
	}
	audit := fleettest.Read(t, f.NodeFile(node1, "audit.log"))
	if strings.Contains(audit, "hunter2") || strings.Count(audit, "plain") != 4 {
		t.Errorf("the audit log must show plain inputs alone:\n%s", audit)
	}
}

func TestSizeLimits(t *testing.T) {
	t.Parallel()
	type in struct {
		Size int
		Text string
	}
	type out struct {
		Text string `json:"text"`
	}
	f, _ := withAgent(t, 60, map[string]agents.Handler{
		"make": agents.Typed(func(_ context.Context, _ *agents.Request, in in) (*out, error) {
			return &out{in.Text + strings.Repeat("x", in.Size)}, nil
		}),
	})
	c := f.Client()
	const frame = len(`{"text":""}`)
	for _, size := range []int{protocol.PieceSize, protocol.PieceSize + 1, protocol.MaxResult, protocol.MaxResult + 1} {
		n, err := json.Marshal(size - frame)
		fleettest.Check(t, err)
		r := call(t, c, "make", agents.Inputs{"size": n})
		whole, cut := len(r.Data) == size &&
			r.TrueSize == 0, len(r.Data) <= protocol.MaxResult &&
			r.TrueSize == int64(size)
		if r.Outcome != client.OK || size <= protocol.MaxResult && !whole || size > protocol.MaxResult && !cut {
			t.Errorf("a reply of %d bytes: %s (%s) with %d bytes, true size %d",
				size, r.Outcome, r.Message, len(r.Data), r.TrueSize)
		}
	}

	text := strings.Repeat("y", protocol.MaxRequest-4096)
	if r := call(t, c, "make", agents.Inputs{"text": agents.Text(text)}); len(r.Data) != len(text)+frame {
		t.Errorf("a request just under the limit: %s, %s", r.Outcome, r.Message)
	}
	_, err := c.Call(t.Context(),
		client.Request{Agent: "probe", Action: "make", Inputs: agents.Inputs{"text": agents.Text(text + text)}},
		client.Observer{})
	if err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("a request past the limit: %v", err)
	}
}

func TestBusy(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	f, n := withAgent(t, 600, map[string]agents.Handler{
		"wait": func(context.Context, *agents.Request) (json.RawMessage, error) { <-release; return nil, nil },
	})
	c := f.Client()
	var calls sync.WaitGroup
	for range 64 {
		calls.Go(func() {
			if r := call(t, c, "wait", nil); r.Outcome != client.OK {
				t.Errorf("within the limit: %s, %s", r.Outcome, r.Message)
			}
		})
	}
	fleettest.Eventually(t, "64 actions run", func() bool { return n.Status().Running == 64 })
	if r := call(t, c, "wait", nil); r.Outcome != client.Failed || !strings.Contains(r.Message, "busy") {
		t.Errorf("past the limit: %s, %s", r.Outcome, r.Message)
	}
	f.MCO("ping").Expect(0)
	close(release)
	calls.Wait()
}

func TestOutputArrivesWhileTheActionRuns(t *testing.T) {
	t.Parallel()
	heard := make(chan struct{})
	f, _ := withAgent(t, 600, map[string]agents.Handler{
		"talk": func(_ context.Context, req *agents.Request) (json.RawMessage, error) {
			_, first := io.WriteString(req.Stdout, "first")
			<-heard
			_, last := io.WriteString(req.Stdout, strings.Repeat("z", 1<<20))
			return nil, errors.Join(first, last)
		},
	})
	var output strings.Builder
	summary, err := f.Client().
		Call(t.Context(), client.Request{Agent: "probe", Action: "talk"}, client.Observer{Output: func(o client.Output) {
			output.Write(o.Data)
			if output.String() == "first" {
				close(heard)
			}
		}})
	if err != nil || summary.ExitCode() != 0 || output.Len() != len("first")+1<<20 {
		t.Errorf("%d bytes of output, %+v, %v", output.Len(), summary, err)
	}
}

func TestExpiredRequestDoesNotRun(t *testing.T) {
	t.Parallel()
	f, _ := withAgent(t, 60, map[string]agents.Handler{
		"never": func(context.Context, *agents.Request) (json.RawMessage, error) { t.Error("it ran"); return nil, nil },
	})
	summary, err := f.Client().
		Call(t.Context(), client.Request{Agent: "probe", Action: "never", TTL: time.Nanosecond}, client.Observer{})
	if err != nil || summary.Counts[client.Failed] != 1 || !strings.Contains(summary.NotOK[0].Message, "expired") {
		t.Errorf("%+v, %v", summary, err)
	}
}
