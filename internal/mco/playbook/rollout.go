package playbook

import (
	"context"
	"encoding/json"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/rollout"
	"example.org/muster/internal/wire/protocol"
)

// A batchFunc does a step's work on one batch, and records the outcomes in the budget.
type batchFunc func(*rollout.Budget, client.Batch) error

// rollOut runs work on one batch of a step's targets after another. It serves groups, and
// actions that need more than one call. Its error is the step's failure.
func (sc *scope) rollOut(ctx context.Context, s *step, targets client.Found, work batchFunc) error {
	batches, down, err := sc.planBatches(ctx, s, slices.Concat(targets.Nodes, targets.Down))
	if err != nil {
		return err
	}
	sc.recordLimit(s, slices.Concat(slices.Concat(batches...), down))
	batches = sc.halfDoneFirst(s, batches)
	budget := sc.newBudget(s, batches)
	for _, node := range down {
		sc.report(s, budget, unsent(node, client.Down, "not connected"))
	}
	unsure := targets.Unsure
	reportUnsure := func() {
		for _, result := range unsure {
			sc.report(s, budget, StepResult{Result: result})
		}
		unsure = nil
	}
	// In a group, these failures must not keep the batch's healthy nodes from starting the step.
	if sc.batch == nil || !sc.onCohort(s) || len(batches) == 0 {
		reportUnsure()
	}

	opts := rollout.Options{Batches: batches, Budget: budget, KeepGoing: sc.keepsGoing(s), Stop: sc.stop()}
	if !sc.rehearses() {
		opts.Pause = sc.settings[s].batchSleep
	}
	var r *rollout.Rollout
	started := 0
	opts.Start = func(_ context.Context, nodes []string) error {
		started++
		b := client.Batch{Number: started, Of: len(batches), Targets: nodes}
		sc.announce(s, b)
		reportUnsure()
		if err := work(budget, b); err != nil {
			r.Fail(err)
		}
		r.Finish(nodes...)
		return nil
	}
	r = rollout.New(opts)
	skipped := r.Run(ctx)
	reportUnsure()
	for _, node := range skipped {
		sc.report(s, budget, unsent(node, client.Skipped, "not sent: "+r.Err().Error()))
	}
	return r.Err()
}

// keepsGoing reports whether a step goes on to all its targets after a failure.
// The group's own batches limit the harm of a failure, so default_batch_size must not also keep
// a batch's healthy nodes from finishing.
func (sc *scope) keepsGoing(s *step) bool {
	if sc.batch != nil && sc.onCohort(s) && sc.settings[s].pacedByDefault &&
		sc.settings[sc.batch.group].rollout.HasSteps() {
		return true
	}
	return sc.rehearses() || sc.cleanup && !sc.settings[s].rollout.MaxFailures.IsSet()
}

// newBudget returns the rules that stop a step that runs in these batches.
func (sc *scope) newBudget(s *step, batches [][]string) *rollout.Budget {
	o := sc.settings[s].rollout
	limit := sc.defaultLimit(s)
	if o.MaxFailures == client.Percent(100) {
		limit = rollout.NoLimit // Targets that are in no batch can fail too.
	} else if o.MaxFailures.IsSet() {
		limit = o.MaxFailures.Floor(len(slices.Concat(batches...)))
	}
	if sc.rehearses() {
		o.Canary = 0
	}
	return rollout.NewBudget(limit, o.Canary, batches)
}

// defaultLimit returns how many nodes may fail a step that has no max_failures. That is
// none, except that a step on a group's batch may use what the group has left. The nodes in a
// rescue have been counted already.
func (sc *scope) defaultLimit(s *step) int {
	if s.rescues && sc.onCohort(s) {
		return rollout.NoLimit
	}
	if sc.batch != nil && s.runsOnBatch() {
		return sc.batch.budget.Remaining()
	}
	return 0
}

// runsOnBatch reports whether a step of a group takes its nodes from the group's batch,
// either directly or from an earlier step that does.
func (s *step) runsOnBatch() bool {
	if s.nodes == nil {
		return true
	}
	from := s.nodes.from
	return from != nil && from.within == s.within && from.runsOnBatch()
}

// planBatches splits a step's nodes into batches, and returns those that were down from the
// start separately. A node that went down during the run is put in a batch, so that a retry
// can wait for it.
func (sc *scope) planBatches(ctx context.Context, s *step, nodes []string) (
	batches [][]string, down []string, err error,
) {
	if len(nodes) == 0 {
		return nil, nil, nil
	}
	shape := sc.settings[s].rollout
	concurrency := shape.Concurrency
	shape.MaxFailures, shape.Concurrency = client.Amount{}, 0
	slices.Sort(nodes)
	batches = [][]string{nodes}

	neverUp := func(node string) bool { return !sc.wasUp[node] }
	if shape != (client.Rollout{}) || slices.ContainsFunc(nodes, neverUp) {
		// Preparing a ping makes the client choose the batches. The ping is never sent.
		plan, err := sc.session.Prepare(ctx, client.Request{
			Selection: sc.selectionOf(nodes), Agent: client.PingAgent, Action: client.PingAction, Rollout: shape,
		})
		if err != nil {
			return nil, nil, err
		}
		sc.noteUp(slices.Concat(plan.Batches...))
		var lost []string
		for _, node := range plan.Down {
			if neverUp(node) {
				down = append(down, node)
			} else {
				lost = append(lost, node)
			}
		}
		batches = insertLost(plan.Batches, lost, shape.Canary)
	}
	if concurrency == 0 {
		return batches, down, nil
	}
	var smaller [][]string
	for _, batch := range batches {
		smaller = slices.AppendSeq(smaller, slices.Chunk(batch, concurrency))
	}
	return smaller, down, nil
}

// insertLost adds the nodes that went down during the run as the first batch after the
// canaries, so that their failure stops the step early. If too few connected nodes are left
// to be the canaries, lost nodes make up the number.
func insertLost(batches [][]string, lost []string, canaries int) [][]string {
	at := 0
	for ; at < len(batches) && canaries > 0; at++ {
		canaries -= len(batches[at])
	}
	split := min(max(canaries, 0), len(lost))
	all := slices.Concat(batches[:at], [][]string{lost[:split], lost[split:]}, batches[at:])
	return slices.DeleteFunc(all, func(batch []string) bool { return len(batch) == 0 })
}

// report gives a target its outcome in a step. It records the outcome in the step's budget
// and, if the step runs on a group's batch, in the group's budget too.
func (sc *scope) report(s *step, budget *rollout.Budget, result StepResult) {
	if sc.isPendingCheck(s, result.Result) {
		sc.assumeOK(s, result, "would wait: "+result.Message)
		return
	}
	result.Step, result.Agent, result.Action = s.name, s.agent, s.action
	node := result.Sender
	outcome := protocol.Outcome(result.Outcome)
	switch {
	case outcome == protocol.OK:
		sc.wasUp[node] = true
		sc.noteHelped(s, node)
	case outcome == protocol.Down && sc.failsIfDown(s, node):
		outcome = protocol.Failed
		result.FailsStep = true
	}
	budget.Record(node, outcome)
	if sc.batch != nil && sc.batch.has(node) && sc.onCohort(s) {
		sc.batch.budget.Record(node, outcome)
	}
	sc.follow(s, result.Result, outcome != protocol.OK && budget.HasFailed(node))
	sc.noteStarted(s, result.Result)
	kept := sc.keepChanged(s, result.Result)
	sc.results.put(s, kept)
	sc.recordResult(s, kept)
	sc.Observer.Result(result)
	sc.summary.add(result)
}

// failsIfDown reports whether a target that is down counts as a failure of the step. It does if it
// went down during the run, because the playbook may be the cause. It also does if the step acts for
// other nodes: a balancer whose daemon is down may still send them requests.
func (sc *scope) failsIfDown(s *step, node string) bool {
	return sc.wasUp[node] || !sc.onCohort(s)
}

// unsent returns the result of a node to which nothing was sent.
func unsent(node string, outcome client.Outcome, reason string) StepResult {
	return StepResult{Result: client.Result{
		Sender: node, Outcome: outcome, Status: agents.OtherError, Message: reason, Data: json.RawMessage("{}"),
	}}
}

// selectionOf returns the selection of exactly these nodes, including any that are down.
func (r *run) selectionOf(nodes []string) client.Selection {
	sel := r.Fleet
	sel.Nodes, sel.Online = nodes, new(false)
	return sel
}
