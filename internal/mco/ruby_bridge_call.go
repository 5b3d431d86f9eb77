package mco

import (
	"context"
	"errors"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// A bridgePlan is the first message of a call. Nothing has been sent yet.
type bridgePlan struct {
	Job      string        `json:"job"`
	Targets  []string      `json:"targets"`
	Changing bool          `json:"changing"`
	Schema   agents.Schema `json:"schema"`
	Inputs   string        `json:"inputs"` // It describes them for a person, with sensitive values masked.
}

// callAction prints the plan, each target's entry as for --jsonl, and then a summary. It waits for a
// line on stdin after the plan, and after the message that announces each batch. The end of stdin
// interrupts the call.
func (b *bridge) callAction(ctx context.Context) error {
	plan, err := b.plan(ctx)
	if errors.Is(err, client.ErrNoTargets) {
		return b.printJSON(map[string]string{"no_targets": err.Error()})
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := b.followInput(ctx, cancel)
	send := func(message any) {
		if b.printJSON(message) != nil {
			cancel()
		}
	}
	ask := func(message any) {
		send(message)
		select {
		case <-lines:
		case <-ctx.Done():
		}
	}

	schema := agents.Schema{Metadata: plan.Schema.Metadata, Actions: []agents.Action{plan.Action}}
	ask(bridgePlan{plan.ID, plan.Targets, plan.Changing, schema, describeInputs(plan)})
	if ctx.Err() != nil {
		return errors.New("interrupted; nothing was sent")
	}
	summary, err := plan.Run(ctx, client.Observer{
		Stop:  b.stop,
		Batch: func(batch client.Batch) { ask(map[string]int{"batch": batch.Number}) },
		Result: func(r client.Result) {
			send(struct {
				client.Result
				Unmatched bool `json:"unmatched,omitempty"`
			}{r, r.Unmatched})
		},
	})
	if err != nil {
		return err
	}
	send(map[string]bool{"summary": true})
	return exit(summary.ExitCode())
}

// followInput returns a channel that has a value for each line of stdin, and calls cancel at its end.
func (b *bridge) followInput(ctx context.Context, cancel func()) <-chan struct{} {
	lines := make(chan struct{})
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			if _, err := b.input.ReadBytes('\n'); err != nil {
				return
			}
			select {
			case lines <- struct{}{}:
			case <-ctx.Done():
			}
		}
	}()
	return lines
}

func (b *bridge) plan(ctx context.Context) (*client.Plan, error) {
	r := b.request
	sel, err := r.selection()
	if err != nil {
		return nil, err
	}
	// Only the library knows whether the script chose its nodes, so it decides once it has the plan.
	sel.All = true
	req := client.Request{
		Selection: sel, Agent: r.Agent, Action: r.Action, Inputs: r.Inputs, Reason: r.Reason,
		Timeout: fromSeconds(r.Timeout), TTL: fromSeconds(r.TTL), Detach: r.Detach,
	}
	req.Rollout.BatchSleep = new(fromSeconds(r.BatchSleep))
	if req.Rollout.Batch, err = client.ParseAmount(r.Batch); err != nil {
		return nil, err
	}
	c, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	// One limit covers all of a script's calls, including those that have no batches.
	if r.MaxFailures != "" && c.CanStop(req) {
		if req.Rollout.MaxFailures, err = client.ParseAmount(r.MaxFailures); err != nil {
			return nil, err
		}
	}
	return c.Prepare(ctx, req)
}
