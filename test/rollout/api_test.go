//go:build unix

package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestTheGoAPIHasTheSameDefaults(t *testing.T) {
	f := newFleet(t)
	c := f.Client()
	defer c.Close()
	f.touch("fail.2")
	req := client.Request{Agent: "shell", Action: "run", Inputs: agents.Inputs{"command": agents.Text(job)}}
	if _, err := c.Call(t.Context(), req, client.Observer{}); !errors.Is(err, client.ErrNoFilter) {
		t.Errorf("a change with the zero Selection gave %v", err)
	}
	req.All = true
	for want, rollout := range map[string]client.Rollout{
		"a batch of 0%": {Batch: client.Percent(0)},
		"stops nothing": {MaxFailures: client.Count(0)},
	} {
		req.Rollout = rollout
		if _, err := c.Call(t.Context(), req, client.Observer{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	f.ranInSteps()

	req.Rollout = client.Rollout{Batch: client.Count(2), BatchSleep: new(time.Duration)}
	_, err := c.Call(t.Context(), req, client.Observer{})
	fleettest.Check(t, err)
	f.ranInSteps("12")

	// A read-only action needs no All, and its rollout goes on after failures.
	req.All, req.Action, req.Inputs = false, "status", agents.Inputs{"handle": agents.Text(strings.Repeat("0", 32))}
	summary, err := c.Call(t.Context(), req, client.Observer{})
	if err != nil || summary.Counts[client.Failed] != 6 {
		t.Errorf("got %+v and %v", summary, err)
	}
}
