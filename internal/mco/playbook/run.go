package playbook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/wire/protocol"
)

// Options say how to check or run a playbook.
type Options struct {
	// Inputs holds the playbook's inputs as they were typed.
	Inputs map[string]string
	// Fleet gives every selection its collective, discovery method and default for
	// Online. It has no filter and no nodes.
	Fleet client.Selection
	// DryRun asks each step's targets whether they would run it, and runs nothing.
	DryRun bool
	// Stop, once closed, ends the run as a failure does: what is running is waited
	// for, and the always steps run. Cancelling the context skips those too.
	Stop <-chan struct{}
	// Observer follows the run.
	Observer Observer
}

// An Observer is told what happens, by one call at a time.
type Observer interface {
	// Step announces that a step, or one batch of it, starts.
	Step(Start)
	// Result gives a target's last outcome in a step, after any retries.
	Result(Result)
	// Note says something about a step: that it waits, retries or does not run.
	Note(step, text string)
}

// A Start is the start of a step, or of one of its batches.
type Start struct {
	Step          string
	Agent, Action string // Empty for a group.
	InGroup       bool
	client.Batch
}

// A Result is a target's outcome in a step. A node that a group never started on
// has the group's name as its step, and no agent or action.
type Result struct {
	Step string `json:"step"`
	client.Result
	// Tries counts the times that a step with retry called the node.
	Tries int `json:"tries,omitempty"`
}

// A Summary is the account of a run.
type Summary struct {
	Counts map[client.Outcome]int
	// NotOK holds the results that are not ok, without their data, in order.
	NotOK []Result
	// Stopped says why the run ended early, or is empty.
	Stopped string
	Elapsed time.Duration
}

// ExitCode is 0 if every step ran and every outcome is ok, 3 if all outcomes are
// silent or down, and otherwise 2.
func (s Summary) ExitCode() int {
	switch unreached := s.Counts[client.Silent] + s.Counts[client.Down]; {
	case len(s.NotOK) == 0 && s.Stopped == "":
		return 0
	case unreached > 0 && unreached == len(s.NotOK) && s.Counts[client.OK] == 0:
		return 3
	}
	return 2
}

var errInterrupted = errors.New("interrupted")

// A run is the state of one run of a playbook.
type run struct {
	Options
	session  *client.Session
	id       string
	inputs   values
	settings map[*step]options
	sets     map[*selection]client.Found
	// reached holds the nodes known to have been up. One that is down afterwards
	// has failed, since the playbook may be what took it down.
	reached map[string]bool
	summary Summary
}

// Run checks the playbook, selects its named sets and runs its steps, under one
// signature of the caller. If it returns an error, no action was sent.
func (b *Playbook) Run(ctx context.Context, fleet *client.Client, o Options) (Summary, error) {
	start := time.Now()
	inputs, settings, err := b.prepare(ctx, fleet, o, true)
	if err != nil {
		return Summary{}, err
	}
	actions := map[string]bool{}
	for _, s := range b.steps {
		if s.action != "" {
			actions[s.agent+" "+s.action] = true
		}
	}
	r := &run{
		Options: o, session: fleet.Session(slices.Sorted(maps.Keys(actions))...), id: protocol.NewID(),
		inputs: inputs, settings: settings, sets: map[*selection]client.Found{}, reached: map[string]bool{},
		summary: Summary{Counts: map[client.Outcome]int{}},
	}
	top := &scope{run: r, results: results{}}
	c := &checker{file: b.file}
	for _, name := range slices.Sorted(maps.Keys(b.sets)) {
		if set := b.sets[name]; set.name != "" { // Some step uses it.
			if r.sets[set], err = top.find(ctx, set, nil); err != nil {
				c.fail(set.line, "the node set %s: %v", name, err)
			}
		}
	}
	if err := c.err(); err != nil {
		return Summary{}, err
	}
	if top.interrupted(ctx) {
		return Summary{}, errors.New("interrupted before the first step")
	}
	if err := top.block(ctx, b.body); err != nil {
		r.summary.Stopped = err.Error()
	}
	r.summary.Elapsed = time.Since(start)
	return r.summary, nil
}

// block runs steps until one fails, then every always step. It returns the first failure.
func (sc *scope) block(ctx context.Context, b block) (failure error) {
	attempt := func(sc *scope, s *step) {
		if err := sc.step(ctx, s); err != nil && failure == nil {
			failure = fmt.Errorf("%s: %w", s.name, err)
		} else if err != nil {
			sc.Observer.Note(s.name, "failed too: "+err.Error())
		}
	}
	for _, s := range b.steps {
		if failure == nil && sc.interrupted(ctx) {
			failure = errInterrupted
		}
		if failure != nil && !sc.DryRun || errors.Is(failure, errInterrupted) {
			sc.Observer.Note(s.name, "not run")
			continue
		}
		attempt(sc, s)
	}
	cleanup := *sc
	cleanup.cleanup = true
	for _, s := range b.always {
		if ctx.Err() != nil {
			sc.Observer.Note(s.name, "not run, though it is under always")
			return errors.Join(errInterrupted, failure)
		}
		attempt(&cleanup, s)
	}
	return failure
}

func (sc *scope) step(ctx context.Context, s *step) error {
	if s.group == nil && s.action == "" {
		wait := sc.settings[s].sleep
		sc.Observer.Note(s.name, "sleeps for "+wait.String())
		return sc.pause(ctx, wait)
	}
	targets, err := sc.targets(ctx, s)
	switch {
	case err == nil && len(targets.Nodes)+len(targets.Down)+len(targets.Unsure) == 0:
		sc.Observer.Note(s.name, "has no nodes")
	case err == nil && s.group != nil:
		err = sc.group(ctx, s, targets)
	case err == nil:
		err = sc.action(ctx, s, targets)
	}
	if sc.DryRun && errors.Is(err, errUnknown) {
		sc.Observer.Note(s.name, "not tried, since it needs the reply of an earlier step")
		return nil
	}
	if err == nil && sc.batch != nil && !sc.DryRun && !s.cleanup {
		return sc.batch.tally.check()
	}
	return err
}

// group runs a block on one batch after another.
func (sc *scope) group(ctx context.Context, s *step, targets client.Found) error {
	return sc.rollOut(ctx, s, targets, func(t *tally, b client.Batch) error {
		inner := &scope{run: sc.run, outer: sc, results: results{}, cleanup: sc.cleanup, batch: &batch{b, t}}
		for _, name := range b.Targets {
			sc.reached[name] = true
		}
		err := inner.block(ctx, *s.group)
		sc.results.add(inner.results)
		return err
	})
}

// stop returns the channel that interrupts this scope. Nothing but the context
// interrupts an always step.
func (sc *scope) stop() <-chan struct{} {
	if sc.cleanup {
		return nil
	}
	return sc.Stop
}

func (sc *scope) interrupted(ctx context.Context) bool {
	select {
	case <-sc.stop():
		return true
	default:
		return ctx.Err() != nil
	}
}

func (sc *scope) pause(ctx context.Context, d time.Duration) error {
	if d > 0 && !sc.DryRun {
		select {
		case <-time.After(d):
		case <-sc.stop():
		case <-ctx.Done():
		}
	}
	if sc.interrupted(ctx) {
		return errInterrupted
	}
	return nil
}

// report gives a target its outcome in a step, and counts it against t.
func (sc *scope) report(s *step, t *tally, result Result) {
	result.Step, result.Agent, result.Action = s.name, s.agent, s.action
	node := result.Sender
	switch result.Outcome {
	case client.OK:
		sc.reached[node] = true
	case client.Skipped:
	case client.Down:
		if sc.reached[node] {
			sc.fail(t, node)
		}
	default:
		sc.fail(t, node)
	}
	sc.results.put(s, result.Result)
	sc.Observer.Result(result)
	sc.summary.Counts[result.Outcome]++
	if result.Outcome != client.OK {
		const mostKept = 1024
		result.Data, result.Message = nil, strings.ToValidUTF8(result.Message[:min(len(result.Message), mostKept)], "")
		sc.summary.NotOK = append(sc.summary.NotOK, result)
	}
}

// fail counts a node against its step and, if it is in the batch, against the group.
func (sc *scope) fail(t *tally, node string) {
	t.failed[node] = true
	if sc.batch != nil && sc.batch.has(node) {
		sc.batch.tally.failed[node] = true
	}
}
