package playbook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/facts"
	"example.org/muster/filter"
)

// mostCalls bounds the calls in flight for a step whose inputs differ by node.
const mostCalls = 64

// items returns the values of for_each, or one null value if there is none.
func (s *step) items(resolve resolver) ([]facts.Value, error) {
	if s.forEach == nil {
		return []facts.Value{{}}, nil
	}
	var list facts.Value
	encoded, err := s.forEach.json(resolve)
	if err == nil {
		err = list.UnmarshalJSON(encoded)
	}
	if err != nil {
		return nil, err
	}
	if list.Kind() != facts.List {
		return nil, errors.New("for_each needs a list")
	}
	var items []facts.Value
	for _, item := range list.All() {
		items = append(items, item)
	}
	return items, nil
}

// action runs a step's action on its targets, once for each item.
func (sc *scope) action(ctx context.Context, s *step, targets client.Found) (failure error) {
	items, err := s.items(sc.resolver(s, facts.Value{}, ""))
	if err != nil {
		return err
	}
	for _, item := range items {
		if s.forEach != nil {
			sc.Observer.Note(s.name, fmt.Sprintf("for %.200s", item))
		}
		if err := (&task{sc, s, sc.settings[s], item, map[string]facts.Value{}}).run(ctx, targets); failure == nil {
			failure = err
		}
		if failure != nil && !sc.persists(s) {
			break
		}
	}
	return failure
}

// A task is an action step with one item of its for_each.
type task struct {
	*scope
	step *step
	options
	item facts.Value
	// common holds the references that are the same for every target. Some take a
	// pass over the fleet to work out.
	common map[string]facts.Value
}

func (k *task) resolverFor(target string) resolver {
	resolve := k.resolver(k.step, k.item, target)
	return func(r reference) (facts.Value, error) {
		if value, ok := k.common[r.text]; ok {
			return value, nil
		}
		value, err := resolve(r)
		if err == nil && !r.perNode() {
			k.common[r.text] = value
		}
		return value, err
	}
}

func (k *task) run(ctx context.Context, targets client.Found) error {
	var until *filter.Filter
	if k.DryRun {
		// Any target will do to learn whether the inputs need a reply.
		if _, err := k.request(""); errors.Is(err, errUnknown) {
			return err
		}
	} else if k.step.until != nil {
		var err error
		if until, err = k.step.until.parse(k.resolverFor("")); err != nil {
			return err
		}
	}
	if !k.step.perNode && k.step.until == nil && k.retries == 0 && len(targets.Unsure) == 0 {
		nodes := slices.Concat(targets.Nodes, targets.Down)
		plan, err := k.plan(ctx, nodes)
		if err != nil {
			return err
		}
		// The client would not count these two kinds of node as failures.
		lost := slices.ContainsFunc(plan.Down, func(node string) bool { return k.reached[node] })
		if !lost && (k.rollout.Limit.IsSet() || len(leftOut(nodes, plan)) == 0) {
			return k.oneCall(ctx, plan)
		}
	}
	return k.rollOut(ctx, k.step, targets, func(t *tally, b client.Batch) error { return k.settle(ctx, t, b.Targets, until) })
}

// request fills in the step's inputs for a target.
func (k *task) request(target string) (req client.Request, err error) {
	resolve := k.resolverFor(target)
	req = client.Request{
		Agent: k.step.agent, Action: k.step.action, Inputs: agents.Inputs{}, Secrets: map[string]string{},
		Timeout: k.timeout, DryRun: k.DryRun, Rollout: client.Rollout{BatchSleep: &k.batchSleep},
	}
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
	req.Selection, req.Rollout = k.selecting(nodes), k.rollout
	req.Rollout.BatchSleep = &k.batchSleep
	if !k.persists(k.step) && !req.Rollout.MaxFailures.IsSet() {
		req.Rollout.MaxFailures = client.Count(k.newTally(k.step, 0).allowed)
	}
	return k.session.Prepare(ctx, req)
}

// oneCall leaves the rollout to the client, which records it as one job.
func (k *task) oneCall(ctx context.Context, plan *client.Plan) error {
	t := k.newTally(k.step, len(plan.Targets)-len(plan.Down))
	summary, err := plan.Run(ctx, client.Observer{
		Stop:   k.stop(),
		Batch:  func(b client.Batch) { k.announce(k.step, b) },
		Result: func(r client.Result) { k.report(k.step, t, Result{Result: r}) },
	})
	if err == nil {
		err = t.check()
	}
	if err == nil && summary.Stopped != "" {
		err = errors.New(summary.Stopped)
	}
	return err
}

// leftOut returns the nodes that the client did not make targets. A later step
// must not take them for done.
func leftOut(nodes []string, plan *client.Plan) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		_, isTarget := slices.BinarySearch(plan.Targets, node)
		return isTarget
	})
}

// An attempt is one try on one node.
type attempt struct {
	Result
	// again is set if another try is safe and could end differently.
	again bool
}

// settle calls a batch until each node is ok or out of tries.
func (k *task) settle(ctx context.Context, t *tally, nodes []string, until *filter.Filter) error {
	var cut error
	last := map[string]Result{}
	for tries := 1; len(nodes) > 0; tries++ {
		var waiting []string
		k.callEach(ctx, nodes, tries > 1, func(a attempt) {
			node := a.Sender
			if k.retries > 0 {
				a.Tries = tries
			}
			if a.Outcome == client.OK && !meets(until, a.Data) {
				k.reached[node] = true
				a.Outcome, a.Status, a.again = client.Failed, agents.Failed, true
				a.Message = "the reply does not meet the step's until"
			}
			if a.Outcome == client.Skipped {
				cut = errors.New(a.Message)
				if earlier, ran := last[node]; ran {
					a.Result = earlier
				}
			}
			if a.again && tries <= k.retries && !k.DryRun {
				waiting, last[node] = append(waiting, node), a.Result
			} else {
				k.report(k.step, t, a.Result)
			}
		})
		slices.Sort(waiting)
		if nodes = waiting; len(nodes) == 0 {
			break
		}
		k.Observer.Note(k.step.name, fmt.Sprintf("try %d of %d on %s in %s (%s: %.200s)",
			tries+1, k.retries+1, countNodes(len(nodes)), k.delay, nodes[0], last[nodes[0]].Message))
		if err := k.pause(ctx, k.delay); err != nil {
			for _, node := range nodes {
				k.report(k.step, t, last[node])
			}
			return err
		}
	}
	return cut
}

func meets(until *filter.Filter, data json.RawMessage) bool {
	var reply facts.Set
	return until == nil || reply.UnmarshalJSON(data) == nil && holdsFor(until, reply)
}

// callEach calls the nodes at once, with one call for each distinct set of inputs.
// It passes every node's attempt to see, one at a time.
func (k *task) callEach(ctx context.Context, nodes []string, repeat bool, see func(attempt)) {
	var calls []*client.Request
	var refused []attempt
	byInputs := map[string]*client.Request{}
	for _, node := range nodes {
		if !k.step.perNode && len(calls) > 0 {
			calls[0].Nodes = append(calls[0].Nodes, node)
			continue
		}
		req, err := k.request(node)
		if err != nil {
			refused = append(refused, attempt{Result: unsent(node, client.Failed, "not sent: "+err.Error())})
			continue
		}
		key := fmt.Sprintf("%q %q", req.Inputs, req.Secrets)
		if byInputs[key] == nil {
			req.Selection, req.NoRecord = k.selecting(nil), repeat
			if k.rollout.Batch.IsSet() {
				req.Rollout.Batch = client.Count(0) // In place of default_batch_size.
			}
			byInputs[key], calls = &req, append(calls, &req)
		}
		byInputs[key].Nodes = append(byInputs[key].Nodes, node)
	}
	for _, a := range refused {
		see(a)
	}

	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(mostCalls)
	for _, req := range calls {
		group.Go(func() error {
			k.call(ctx, *req, func(a attempt) {
				mu.Lock()
				defer mu.Unlock()
				see(a)
			})
			return nil
		})
	}
	_ = group.Wait() // Every error has become an attempt.
}

func (k *task) call(ctx context.Context, req client.Request, see func(attempt)) {
	plan, err := k.session.Prepare(ctx, req)
	if err == nil {
		_, err = plan.Run(ctx, client.Observer{Stop: k.stop(), Result: func(r client.Result) {
			// A silent node may have run the action, so only a read is repeated there.
			again := r.Outcome == client.Failed || r.Outcome == client.Down || r.Outcome == client.Silent && !plan.Changing
			see(attempt{Result{Result: r}, again})
		}})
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
