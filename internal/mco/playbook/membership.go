package playbook

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/rollout"
)

// A membership tracks which of a selection's nodes have confirmed its filter. The roster
// chose them, and it can be wrong or out of date by the time that the run reaches a node. Each
// node answers once, so that later steps may change its facts. It is safe for concurrent use.
type membership struct {
	filter filter.Spec
	key    string // Its key in the run's record, if a resumed run keeps its verdicts.

	mu sync.Mutex
	// verdicts has an entry for each selected node.
	verdicts map[string]verdict
}

// confirmTimeout limits the wait for a node's answer. It allows for a filter's data functions.
const confirmTimeout = 12 * time.Second

type verdict int

const (
	unconfirmed verdict = iota + 1
	confirmed
	unmatched
)

// enrol notes that a selection's filter has just chosen some nodes.
func (r *run) enrol(sel *selection, spec filter.Spec, found client.Found) {
	if spec.IsZero() {
		return
	}
	m := r.memberships[sel]
	if m == nil {
		m = &membership{verdicts: map[string]verdict{}}
		r.memberships[sel] = m
	}
	m.filter = spec
	for _, node := range slices.Concat(found.Nodes, found.Down) {
		m.verdicts[node] = unconfirmed
	}
	for _, result := range found.Unsure {
		m.verdicts[result.Sender] = unconfirmed
	}
}

// with returns those of the nodes that have a verdict.
func (m *membership) with(v verdict, nodes []string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return m.verdicts[node] != v })
}

// excludes reports whether a node was found not to match. A nil membership excludes none.
func (m *membership) excludes(node string) bool {
	return m != nil && len(m.with(unmatched, []string{node})) > 0
}

func (m *membership) set(node string, v verdict) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.verdicts[node] = v
}

// membershipOf returns the membership that a step's nodes come from, or nil if no filter chose
// them. A step without a filter of its own has that of its group, or of the step in its from.
func (r *run) membershipOf(s *step) *membership {
	switch {
	case s == nil:
		return nil
	case s.nodes == nil:
		return r.membershipOf(s.within)
	case r.memberships[s.nodes] != nil:
		return r.memberships[s.nodes]
	}
	return r.membershipOf(s.nodes.from)
}

// confirm asks the nodes that have not answered yet whether they match, with a ping that
// carries the filter. It returns a result for each node to which the step must not be sent.
func (r *run) confirm(ctx context.Context, m *membership, nodes []string) (withheld []client.Result) {
	if m == nil {
		return nil
	}
	if asked := m.with(unconfirmed, nodes); len(asked) > 0 {
		withheld = r.ask(ctx, m, asked)
		r.recordConfirmed(m, asked)
	}
	for _, node := range m.with(unmatched, nodes) {
		result := unsent(node, client.Skipped, "not sent: this node does not match the filter any more").Result
		result.Unmatched = true
		withheld = append(withheld, result)
	}
	return withheld
}

// ask records the nodes' verdicts, and returns a result for each node that gave none.
func (r *run) ask(ctx context.Context, m *membership, nodes []string) (unanswered []client.Result) {
	fail := func(node, reason string) {
		const message = "not sent: the node did not confirm that it matches the filter: "
		unanswered = append(unanswered, unsent(node, client.Failed, message+reason).Result)
	}
	ping := client.Request{
		Selection: r.selectionOf(nodes), Agent: client.PingAgent, Action: client.PingAction,
		NoRecord: true, Timeout: confirmTimeout,
	}
	ping.Filter = m.filter
	r.preselection.Offer(&ping)
	reported := map[string]bool{}
	_, err := r.session.Call(ctx, ping, client.Observer{Result: func(result client.Result) {
		node := result.Sender
		reported[node] = true
		switch {
		case result.Outcome == client.OK:
			m.set(node, confirmed)
		case result.Unmatched:
			m.set(node, unmatched)
		case result.Outcome == client.Down || result.Outcome == client.Denied:
			unanswered = append(unanswered, unsent(node, result.Outcome, result.Message).Result)
		case result.Outcome == client.Silent:
			fail(node, "it gave no answer")
		default:
			fail(node, result.Message)
		}
	}})
	for _, node := range nodes {
		switch {
		case reported[node]:
		case err == nil || errors.Is(err, client.ErrNoTargets):
			m.set(node, unmatched) // The roster has left it out.
		default:
			fail(node, err.Error())
		}
	}
	return unanswered
}

// admit returns the results of the nodes to which a step's call must not be sent. Before a call
// that can change their facts, the others also confirm the named sets that later steps use.
func (k *task) admit(ctx context.Context, plan *client.Plan, nodes []string) ([]client.Result, error) {
	own := k.membershipOf(k.step)
	withheld := k.confirm(ctx, own, nodes)
	for set := range k.sets {
		if m := k.memberships[set]; m != own && plan.Changing && !k.DryRun {
			k.confirm(ctx, m, without(nodes, withheld))
		}
	}
	if plan.Changing {
		k.recorder.AwaitJobs()
	}
	if !k.recorder.MayOpenJob() {
		return withheld, k.ready(ctx, plan)
	}
	if k.interrupted(ctx) {
		return nil, rollout.ErrInterrupted
	}
	return withheld, nil
}

// ready returns nil once a step's call may be sent. A changing one waits for the run's record.
func (k *task) ready(ctx context.Context, plan *client.Plan) error {
	if plan.Changing {
		if err := k.syncRecord(ctx); err != nil {
			return err
		}
	}
	if k.interrupted(ctx) {
		return rollout.ErrInterrupted
	}
	return nil
}

// confirmBatch returns the nodes of a group's batch that confirm its filter, and reports the
// others. The group's first steps may act for them on other nodes, such as a load balancer. If
// the group's limit is passed, no node starts the steps, and the error says so.
func (sc *scope) confirmBatch(
	ctx context.Context, group *step, budget *rollout.Budget, nodes []string,
) ([]string, error) {
	withheld := sc.confirm(ctx, sc.membershipOf(group), nodes)
	if sc.interrupted(ctx) || sc.startsByWaiting(group) {
		// The steps account for the nodes that gave no answer.
		withheld = slices.DeleteFunc(withheld, func(result client.Result) bool { return !result.Unmatched })
	}
	for _, result := range withheld {
		sc.report(group, budget, StepResult{Result: result})
	}
	nodes = without(nodes, withheld)
	err := budget.CheckLimit()
	if err == nil || sc.keepsGoing(group) {
		return nodes, nil
	}
	for _, node := range nodes {
		sc.report(group, budget, unsent(node, client.Skipped, "not sent: "+err.Error()))
	}
	return nil, err
}

// startsByWaiting reports whether a group's first step retries on every node of the batch. Such a
// step can wait for a node to return, and asks for its confirmation at each try. A step with a
// limit or a when, or with a for_each that is empty, would leave a node unasked.
func (sc *scope) startsByWaiting(group *step) bool {
	steps := group.group.steps
	if len(steps) == 0 {
		return false
	}
	first, settings := steps[0], sc.settings[steps[0]]
	return first.nodes == nil && first.forEach == nil && first.when == nil &&
		!settings.rollout.Limit.IsSet() && settings.retries > 0
}

// without returns the nodes that have none of the results.
func without(nodes []string, results []client.Result) []string {
	has := make(map[string]bool, len(results))
	for _, result := range results {
		has[result.Sender] = true
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return has[node] })
}
