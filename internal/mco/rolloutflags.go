package mco

import (
	"errors"

	"example.org/muster/client"
)

// settleRollout handles the rollout flags that have an effect only beside another. Typed alone,
// they would look careful and call every node at once, so they are refused. From the environment
// or a retried job, they are ignored.
func (f *callFlags) settleRollout(c *client.Client, req *client.Request) error {
	r := &req.Rollout
	if f.typed("limit-seed") && !r.Limit.IsSet() {
		return usageError(errors.New("--limit-seed chooses the nodes of --limit, and there is no limit"))
	}
	if c.CanStop(*req) {
		return nil
	}
	if f.typed("batch-sleep") && *r.BatchSleep > 0 {
		return usageError(errors.New("--batch-sleep pauses between batches, and there are none; add --batch"))
	}
	if !f.typed("max-failures") { // The client refuses a limit that was typed.
		r.MaxFailures = client.Amount{}
	}
	return nil
}
