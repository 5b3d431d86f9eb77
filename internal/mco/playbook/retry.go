package playbook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/rollout"
)

// An attempt is one try on one node.
type attempt struct {
	StepResult
	// retryable is set if another try is safe and could end differently.
	retryable bool
}

// callWithRetries calls a batch until each node is ok or out of tries.
func (k *task) callWithRetries(ctx context.Context, budget *rollout.Budget, nodes []string) error {
	var stopped error
	last := map[string]StepResult{}
	for tries := 1; len(nodes) > 0; tries++ {
		var waiting []string
		k.callEach(ctx, nodes, tries > 1, func(a attempt) {
			node := a.Sender
			if k.retries > 0 {
				a.Tries = tries
			}
			if a.Outcome == client.OK && !meets(k.until[node], a.Result) {
				k.wasUp[node] = true
				a.Outcome, a.Status, a.retryable = client.Failed, agents.Failed, true
				a.Message = "the reply does not meet the step's until"
			}
			if a.Outcome == client.Skipped && !a.Unmatched {
				stopped = errors.New(a.Message)
				if earlier, ran := last[node]; ran {
					a.StepResult = earlier
				}
			}
			if a.retryable && tries <= k.retries && !k.rehearses() {
				waiting = append(waiting, node)
				last[node] = a.StepResult
			} else {
				k.report(k.step, budget, a.StepResult)
			}
		})
		slices.Sort(waiting)
		nodes = waiting
		if len(nodes) == 0 {
			break
		}
		k.Observer.Note(k.step.name, fmt.Sprintf("try %d of %d on %s in %s (%s: %.200s)",
			tries+1, k.retries+1, calltext.Count(len(nodes), "node"), k.delay,
			nodes[0], last[nodes[0]].Message))
		if err := k.pause(ctx, k.delay); err != nil {
			for _, node := range nodes {
				k.report(k.step, budget, last[node])
			}
			return err
		}
	}
	return stopped
}

func meets(until *filter.Condition, r client.Result) bool {
	if until == nil {
		return true
	}
	met, _ := r.Meets(until) // A reply that cannot be read does not meet it.
	return met
}

// callEach calls the nodes at once, with one call for each distinct set of inputs.
// It passes every node's attempt to see, one at a time.
func (k *task) callEach(ctx context.Context, nodes []string, repeat bool, see func(attempt)) {
	calls, refused := k.prepareCalls(ctx, nodes, repeat)
	for _, a := range refused {
		see(a)
	}

	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(maxCalls)
	waiting := func(node, text string) {
		mu.Lock()
		defer mu.Unlock()
		k.noteWaiting(node, text)
	}
	for _, c := range calls {
		group.Go(func() error {
			k.call(ctx, c, waiting, func(a attempt) {
				mu.Lock()
				defer mu.Unlock()
				see(a)
			})
			return nil
		})
	}
	_ = group.Wait() // Every error has become an attempt.
}

func (k *task) call(ctx context.Context, c *call, waiting func(node, text string), see func(attempt)) {
	var plan *client.Plan
	if c.shipment != k.shared {
		defer c.shipment.close()
	}
	req := c.Request
	err := c.shipment.attach(ctx, &req)
	if err == nil {
		plan, err = k.prepare(ctx, req)
	}
	if err == nil && k.Noop && c.shipment != nil {
		var flush func()
		see, flush = k.withDiffs(ctx, c.shipment, see)
		defer flush()
	}
	if err == nil {
		admit := func(nodes []string) ([]client.Result, error) { return k.admit(ctx, plan, nodes) }
		ready := func() error { return k.ready(ctx, plan) }
		result := func(r client.Result) {
			// A silent node may have run the action, so only a read-only action is repeated there.
			retryable := r.Outcome == client.Failed || r.Outcome == client.Down ||
				r.Outcome == client.Silent && !plan.Changing
			see(attempt{StepResult{Result: r}, retryable})
		}
		_, err = plan.Run(ctx, client.Observer{Stop: k.stop(), Admit: admit, Ready: ready, Waiting: waiting, Result: result})
	}
	if err != nil {
		for _, node := range req.Nodes {
			see(attempt{unsent(node, client.Failed, "not sent: "+err.Error()), true})
		}
		return
	}
	for _, node := range leftOut(req.Nodes, plan) {
		result := unsent(node, client.Failed, "not sent: the agent "+k.step.agent+" is not active there")
		result.Status = agents.UnknownAction
		see(attempt{result, true})
	}
}
