package node

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

// A closingAgent has a field without a lock, so that the race detector reports a
// Close that is not ordered after every use.
type closingAgent struct {
	agents.Agent
	closed bool
	open   *atomic.Int32
}

func (a *closingAgent) Close() error {
	a.closed = true
	a.open.Add(-1)
	return nil
}

// restartWithClosingAgent restarts the node with an agent that must be closed. It
// returns the count of that agent's instances that are still open.
func (r *testNode) restartWithClosingAgent() *atomic.Int32 {
	open := new(atomic.Int32)
	schema := agents.Schema{Metadata: agents.Metadata{Name: "probe"}, Actions: []agents.Action{{Name: "change"}}}
	factory := agents.Factory{Name: "probe", New: func(context.Context, agents.Host) (agents.Agent, error) {
		a := &closingAgent{open: open}
		change := func(context.Context, *agents.Request) (json.RawMessage, error) {
			if a.closed {
				r.t.Error("an action ran on a closed agent")
			}
			r.runs.Add(1)
			return nil, nil
		}
		a.Agent = agents.New(schema, map[string]agents.Handler{"change": change})
		open.Add(1)
		return a, nil
	}}
	r.Close()
	var err error
	opts := Options{Config: r.config(config.Node, rightKey), Log: zerolog.Nop(), Agents: []agents.Factory{factory}}
	r.Node, err = Start(r.t.Context(), opts)
	r.check(err)
	return open
}

// This test is most useful under the race detector.
func TestReloadWhilePollingAndCalling(t *testing.T) {
	t.Parallel()
	const rounds = 30
	r := newTestNode(t, rightKey)
	open := r.restartWithClosingAgent()

	// The test node writes one file for every configuration, so these are loaded
	// beforehand.
	var reloads, calls []func()
	for range rounds {
		cfg, req := r.config(config.Node, rightKey), r.request(false, nil)
		calls = append(calls, func() { r.deliver(req) })
		reloads = append(reloads, func() {
			if err := r.Reload(t.Context(), cfg); err != nil {
				t.Error(err)
			}
		})
	}

	ctx, stopPolling := context.WithCancel(t.Context())
	var polling, working sync.WaitGroup
	polling.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			err := os.WriteFile(filepath.Join(r.dir, "facts.yaml"), fmt.Appendln(nil, "round:", i), 0o600)
			if err != nil {
				t.Error(err)
			}
			r.pollOnce()
			r.Status()
		}
	})
	for _, steps := range [][]func(){reloads, calls} {
		working.Go(func() {
			for _, step := range steps {
				step()
			}
		})
	}
	working.Wait()
	stopPolling()
	polling.Wait()
	r.Close()
	if r.runs.Load() != rounds || open.Load() != 0 {
		t.Errorf("%d of %d calls ran, and %d agents are still open", r.runs.Load(), rounds, open.Load())
	}
}

func TestReloadDuringCloseLeavesNothingOpen(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	for range 10 {
		open := r.restartWithClosingAgent()
		cfg := r.config(config.Node, rightKey)
		var reloading sync.WaitGroup
		reloading.Go(func() { _ = r.Reload(t.Context(), cfg) }) // It fails if Close comes first.
		r.Close()
		reloading.Wait()
		if open.Load() != 0 {
			t.Fatalf("%d agents are still open", open.Load())
		}
	}
	if err := r.Reload(t.Context(), r.config(config.Node, rightKey)); err == nil {
		t.Error("a closed node was reloaded")
	}
}
