package playbook

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/rollout"
)

// maxCalls bounds the calls in flight for a step whose inputs differ by node.
const maxCalls = 64

// action runs a step's action on its targets, once for each item.
func (sc *scope) action(ctx context.Context, s *step, targets client.Found) error {
	if reason := sc.whyNotTried(s); reason != "" {
		sc.Observer.Note(s.name, reason)
		for _, node := range targets.Nodes {
			sc.assumeOK(s, unsent(node, client.Skipped, ""), reason)
		}
		return nil
	}
	return sc.eachItem(ctx, s, func(item facts.Value) error {
		k := &task{scope: sc, step: s, options: sc.settings[s], reading: sc.newReading(s, item)}
		err := k.run(ctx, sc.pendingForItem(s, targets))
		if s.forEach != nil && sc.onCohort(s) {
			targets.Nodes = slices.DeleteFunc(slices.Clone(targets.Nodes), func(node string) bool {
				return sc.isOut(s, node)
			})
		}
		return err
	})
}

// A task is an action step with one item of its for_each.
type task struct {
	*scope
	step *step
	options
	*reading
	// until holds each target's condition. If it is the same for all, they share one.
	until map[string]*filter.Condition
	// shared is the file that is shipped, if it is the same for every target.
	shared *shipment
}

func (k *task) run(ctx context.Context, targets client.Found) error {
	if k.step.testsItems() {
		targets = k.applyWhen(ctx, targets)
	}
	if isEmpty(targets) {
		return nil // Every node is left out, or has left the batch on an earlier item.
	}
	k.recordShipped(k.step)
	defer func() { k.shared.close() }()
	if slices.ContainsFunc(k.step.inputUses(), k.isUnknown) {
		return errUnknown
	}
	isOneRequest := !k.step.perNode && k.step.file == nil
	if isOneRequest && k.step.until == nil && k.retries == 0 && len(targets.Unsure) == 0 {
		nodes := slices.Concat(targets.Nodes, targets.Down)
		plan, err := k.plan(ctx, nodes)
		if err != nil {
			return err
		}
		// The client does not count as failures the nodes that are down, or that
		// lack the agent or a feature. If there are any, the playbook must run the batches itself.
		lost := slices.ContainsFunc(plan.Down, func(node string) bool { return k.failsIfDown(k.step, node) })
		unsupported := len(plan.Targets) > len(plan.Down)+len(slices.Concat(plan.Batches...))
		if !lost && !unsupported && (k.rollout.Limit.IsSet() || len(leftOut(nodes, plan)) == 0) {
			return k.runAsOneCall(ctx, plan)
		}
	}
	return k.rollOut(ctx, k.step, targets, func(budget *rollout.Budget, b client.Batch) error {
		return k.callWithRetries(ctx, budget, b.Targets)
	})
}

// request fills in the step's inputs for a target.
func (k *task) request(target string) (req client.Request, err error) {
	resolve := k.resolverFor(target)
	req = client.Request{
		Agent: k.step.agent, Action: k.step.action, Inputs: agents.Inputs{}, Secrets: map[string]string{},
		Timeout: k.timeout, DryRun: k.DryRun, Rollout: client.Rollout{BatchSleep: &k.batchSleep},
	}
	k.recorder.Mark(&req, k.place(k.step), k.cleanup)
	for _, name := range slices.Sorted(maps.Keys(k.step.inputs)) {
		if req.Inputs[name], err = k.step.inputs[name].input(resolve); err != nil {
			return req, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.step.secrets)) {
		if req.Secrets[name], err = k.step.secrets[name].text(resolve); err != nil {
			return req, err
		}
	}
	return req, nil
}

// plan prepares the whole step as one call.
func (k *task) plan(ctx context.Context, nodes []string) (*client.Plan, error) {
	req, err := k.request("")
	if err != nil {
		return nil, err
	}
	req.Selection, req.Rollout = k.selectionOf(nodes), k.rollout
	req.Rollout.BatchSleep = &k.batchSleep
	if k.Noop {
		req.Rollout.Canary = 0
	}
	switch r := &req.Rollout; {
	case !r.HasSteps():
		r.MaxFailures = client.Amount{} // The limit decides only whether the next step runs.
	case k.keepsGoing(k.step):
		r.MaxFailures = client.Percent(100)
	case !r.MaxFailures.IsSet():
		r.MaxFailures = client.Count(k.defaultLimit(k.step))
	}
	return k.prepare(ctx, req)
}

// prepare plans one call. Every call of the step's action goes through it.
func (k *task) prepare(ctx context.Context, req client.Request) (*client.Plan, error) {
	req = k.withNoop(k.withTimeout(req))
	if k.Proposal != nil {
		if err := k.Proposal.CoverStep(&req, k.step.key); err != nil {
			return nil, err
		}
	}
	k.preselection.Offer(&req)
	plan, err := k.session.Prepare(ctx, req)
	if err != nil {
		return nil, err
	}
	return plan, k.checkNoop(plan)
}

// runAsOneCall leaves the rollout to the client, which records it as one job.
func (k *task) runAsOneCall(ctx context.Context, plan *client.Plan) error {
	k.recordLimit(k.step, plan.Targets)
	budget := k.newBudget(k.step, plan.Batches)
	k.noteUp(slices.Concat(plan.Batches...))
	// The client's own limit does not count the nodes that go down during the step.
	overLimit := func() error {
		if k.keepsGoing(k.step) {
			return nil
		}
		return budget.CheckLimit()
	}
	summary, err := plan.Run(ctx, client.Observer{
		Stop:    k.stop(),
		Waiting: k.noteWaiting,
		Batch: func(b client.Batch) {
			if overLimit() == nil {
				k.announce(k.step, b)
			}
		},
		Admit: func(nodes []string) ([]client.Result, error) {
			if err := overLimit(); err != nil {
				return nil, err
			}
			return k.admit(ctx, plan, nodes)
		},
		Ready:  func() error { return k.ready(ctx, plan) },
		Result: func(r client.Result) { k.report(k.step, budget, StepResult{Result: r}) },
	})
	if err == nil {
		err = cmp.Or(budget.CheckCanaries(), budget.CheckLimit())
	}
	if err == nil && summary.Stopped != "" {
		err = errors.New(summary.Stopped)
	}
	return err
}

// noteWaiting reports what a target waits for across a restart of its daemon.
func (k *task) noteWaiting(node, text string) {
	if text != "" {
		k.Observer.Note(k.step.name, node+": "+text)
	}
}

// leftOut returns the nodes that the client did not make targets. They need an outcome, or
// a later step would treat them as done.
func leftOut(nodes []string, plan *client.Plan) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		_, isTarget := slices.BinarySearch(plan.Targets, node)
		return isTarget
	})
}
