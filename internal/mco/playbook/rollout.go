package playbook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// A tally counts the nodes that have failed a step, against its max_failures.
type tally struct {
	step    *step
	allowed int
	failed  map[string]bool
}

// newTally applies the default limit: none may fail, except that a step on a
// group's batch shares what the group has left.
func (sc *scope) newTally(s *step, connected int) *tally {
	t := &tally{step: s, failed: map[string]bool{}}
	if limit := sc.settings[s].rollout.MaxFailures; limit.IsSet() {
		t.allowed = limit.Floor(connected)
	} else if sc.batch != nil && (s.nodes == nil || s.nodes.from != nil && s.nodes.from.within == s.within && s.nodes.from.nodes == nil) {
		t.allowed = max(0, sc.batch.tally.allowed-len(sc.batch.tally.failed))
	}
	return t
}

func (t *tally) check() error {
	switch n := len(t.failed); {
	case n <= t.allowed:
		return nil
	case t.allowed == 0:
		return fmt.Errorf("%s failed", countNodes(n))
	default:
		return fmt.Errorf("%s failed, and the limit is %d", countNodes(n), t.allowed)
	}
}

func countNodes(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", n)
}

// persists reports whether a step goes on to all its targets whatever fails.
func (sc *scope) persists(s *step) bool {
	return sc.DryRun || sc.cleanup && !sc.settings[s].rollout.MaxFailures.IsSet()
}

// unsent is the outcome of a node to which nothing went.
func unsent(node string, outcome client.Outcome, reason string) Result {
	return Result{Result: client.Result{Sender: node, Outcome: outcome, Status: agents.OtherError, Message: reason, Data: json.RawMessage("{}")}}
}

// selecting returns the selection of exactly these nodes, down ones included.
func (r *run) selecting(nodes []string) client.Selection {
	sel := r.Fleet
	sel.Nodes, sel.Online = nodes, new(false)
	return sel
}

// rollOut takes a step's targets through turn, batch by batch. It serves the steps
// whose turn is more than one call, and leaves the choice of batches to the client.
func (sc *scope) rollOut(ctx context.Context, s *step, targets client.Found, turn func(*tally, client.Batch) error) error {
	o := sc.settings[s]
	batches, down, err := sc.batches(ctx, s, slices.Concat(targets.Nodes, targets.Down))
	if err != nil {
		return err
	}
	t := sc.newTally(s, len(slices.Concat(batches...)))
	for _, node := range down {
		sc.report(s, t, unsent(node, client.Down, "not connected"))
	}
	for _, result := range targets.Unsure {
		sc.report(s, t, Result{Result: result})
	}

	var failure error
	halted, started := false, 0
	note := func(err error) {
		if failure == nil {
			failure = err
		}
		halted = halted || err != nil && !sc.persists(s) || sc.interrupted(ctx)
	}
	note(t.check())
	for i, batch := range batches {
		if i > 0 && !halted {
			note(sc.pause(ctx, o.batchSleep))
		}
		if halted {
			if failure == nil {
				failure = errInterrupted
			}
			for _, node := range batch {
				sc.report(s, t, unsent(node, client.Skipped, "not sent: "+failure.Error()))
			}
			continue
		}
		b := client.Batch{Number: i + 1, Of: len(batches), Targets: batch}
		sc.announce(s, b)
		before := len(t.failed)
		note(turn(t, b))
		if started < o.rollout.Canary && len(t.failed) > before {
			note(errors.New("a canary failed"))
		}
		note(t.check())
		started += len(batch)
	}
	return failure
}

func (sc *scope) announce(s *step, b client.Batch) {
	sc.Observer.Step(Start{Step: s.name, Agent: s.agent, Action: s.action, InGroup: sc.batch != nil, Batch: b})
}

// batches splits a step's nodes. One that the run has lost is not returned as
// down but goes first, where a retry can wait for it or its failure stops the rest.
func (sc *scope) batches(ctx context.Context, s *step, nodes []string) (batches [][]string, down []string, err error) {
	shape := sc.settings[s].rollout
	window := shape.Concurrency
	shape.MaxFailures, shape.Concurrency = client.Amount{}, 0
	if len(nodes) == 0 {
		return nil, nil, nil
	}
	slices.Sort(nodes)
	batches = [][]string{nodes}
	if shape != (client.Rollout{}) || slices.ContainsFunc(nodes, func(node string) bool { return !sc.reached[node] }) {
		plan, err := sc.session.Prepare(ctx, client.Request{Selection: sc.selecting(nodes), Agent: client.PingAgent, Action: client.PingAction, Rollout: shape})
		if err != nil {
			return nil, nil, err
		}
		var lost []string
		for _, node := range plan.Down {
			if sc.reached[node] {
				lost = append(lost, node)
			} else {
				down = append(down, node)
			}
		}
		if batches = plan.Batches; lost != nil {
			batches = slices.Insert(batches, 0, lost)
		}
	}
	if window == 0 {
		return batches, down, nil
	}
	var narrow [][]string
	for _, batch := range batches {
		narrow = slices.AppendSeq(narrow, slices.Chunk(batch, window))
	}
	return narrow, down, nil
}
