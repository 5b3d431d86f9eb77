//go:build unix

package fleet_test

import (
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestATargetThatLeavesBeforeTheCallIsAccountedFor(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	f.StartBroker()
	node := f.StartNode(node1)
	f.AwaitOnline(node1)
	c := f.Client()
	plans := map[client.Outcome]*client.Plan{}
	for want, req := range map[client.Outcome]client.Request{client.Down: {Detach: true}, client.Queued: {Queue: time.Hour}} {
		req.Agent, req.Action = "rpcutil", "ping"
		plan, err := c.Prepare(t.Context(), req)
		fleettest.Check(t, err)
		plans[want] = plan
	}
	prepared := time.Now()
	node.Stop()
	fleettest.Eventually(t, "the node is down and the plans are stale", func() bool {
		found, err := c.Find(t.Context(), client.Selection{})
		return err == nil && len(found.Down) == 1 && time.Since(prepared) > time.Second
	})
	for want, plan := range plans {
		if summary, err := plan.Run(t.Context(), client.Observer{}); err != nil || summary.Counts[want] != 1 {
			t.Errorf("want %s, got %+v, %v", want, summary, err)
		}
	}
}
