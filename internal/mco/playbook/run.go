package playbook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/client"
	"example.org/muster/facts"
	"example.org/muster/internal/rollout"
	"example.org/muster/internal/wire/protocol"
)

// Options say how to check or run a playbook.
type Options struct {
	// Inputs holds the playbook's inputs as they were typed.
	Inputs map[string]string
	// Fleet gives every selection its collective, discovery method and default for
	// Online. It has no filter and no nodes.
	Fleet client.Selection
	// Only narrows the nodes of the steps, except of those that act for other nodes.
	Only Narrowing
	// DryRun asks each step's targets whether they would run it, and runs nothing.
	DryRun bool
	// Noop reports what would change. Actions get their noop input, read-only ones run, and no other
	// action or program does.
	Noop bool
	// ShowPrivate makes Noop also show the diffs of files that some users may not read.
	ShowPrivate bool
	// Stop, once closed, ends the run as a failure would: running actions are waited for, and
	// then the always steps run. Cancelling the context skips the always steps too.
	Stop <-chan struct{}
	// Observer follows the run.
	Observer Observer
	// Record says how the run keeps its record.
	Record Recording
	// Resume, unless nil, makes this an attempt to go on with an earlier run.
	Resume *Resume
	// Proposal, unless nil, has the approvals of the steps that need them; see [ProposedOptions].
	Proposal *client.Proposal
}

// A run is the state of one run of a playbook.
type run struct {
	Options
	recording
	session  *client.Session
	id       string
	inputs   values
	settings map[*step]options
	sets     map[*selection]client.Found
	// members holds the whole list of each set that a reference names.
	members map[*selection]facts.Value
	kept    *keptNodes // It is nil unless the run is narrowed.
	// memberships holds the selections that have a filter.
	memberships map[*selection]*membership
	// wasUp holds the nodes that are known to have been up during the run. If one is down
	// later, it counts as failed, because the playbook may be the cause.
	wasUp map[string]bool
	// started holds the nodes that the run may have changed, or on whose behalf it may have changed
	// others. missed holds the playbook's own steps that it did not reach, or did not finish.
	started map[string]bool
	missed  []*step
	// localFailure is the failure of a local step among the playbook's own steps.
	localFailure departure
	summary      Summary
	// sensitive names the inputs that are kept out of the record and the output.
	sensitive []string
	// currentItem describes the item of the for_each that is running.
	currentItem string
	// current is the step that started last, and preselection came with the selection of its nodes.
	current      *step
	preselection *client.Preselection
}

// Run checks the playbook, selects its named sets and runs its steps, under one
// signature of the caller. If it returns an error, no action was sent.
func (b *Playbook) Run(ctx context.Context, fleet *client.Client, o Options) (_ Summary, err error) {
	start := time.Now()
	top, err := b.newRun(ctx, fleet, o)
	if err != nil {
		return Summary{}, err
	}
	r := top.run
	if err := r.beginProposed(ctx, b); err != nil {
		return Summary{}, err
	}
	defer func() {
		if err != nil {
			r.closeRecord(ctx, err.Error())
		}
	}()
	if o.Resume != nil {
		if err := top.takeOver(ctx, b); err != nil {
			return Summary{}, err
		}
	}
	if err := top.selectNodes(ctx, b); err != nil {
		return Summary{}, err
	}
	if top.interrupted(ctx) {
		return Summary{}, errors.New("interrupted before the first step")
	}
	if err := top.perform(ctx, b); err != nil {
		r.summary.Stopped = err.Error()
	}
	r.summary.Unfinished = top.account(ctx)
	r.summary.Elapsed = time.Since(start)
	return r.summary, nil
}

// newRun checks the playbook, and returns the top scope of a run that has yet to select its nodes.
func (b *Playbook) newRun(ctx context.Context, fleet *client.Client, o Options) (*scope, error) {
	inputs, settings, err := b.prepare(ctx, fleet, o, true)
	if err != nil {
		return nil, err
	}
	actions := map[string]bool{client.PingAgent + " " + client.PingAction: true}
	for _, action := range b.readActions() {
		actions[action] = true
	}
	for _, s := range b.steps {
		if s.action != "" {
			actions[s.agent+" "+s.action] = true
		}
		if s.file != nil && o.Noop {
			actions[diffAction] = true
		}
	}
	id := protocol.NewID()
	if o.Resume != nil {
		id = o.Resume.Run.ID
	}
	r := &run{
		recording: recording{past: newHistory(), shipped: map[*step]bool{}},
		Options:   o, session: fleet.RunSession(id, slices.Sorted(maps.Keys(actions))...), id: id,
		inputs: inputs, settings: settings, sets: map[*selection]client.Found{}, wasUp: map[string]bool{},
		memberships: map[*selection]*membership{}, started: map[string]bool{},
	}
	r.sensitive = b.sensitiveInputs(settings)
	if o.Resume != nil {
		// The file, or the agents that the fleet has now, may no longer say so.
		r.sensitive = append(r.sensitive, o.Resume.Run.Attempts[0].Sensitive...)
	}
	return &scope{run: r, results: results{}, cohort: openCohort()}, nil
}

// selectNodes selects the named sets, and the nodes to which the run is narrowed.
func (sc *scope) selectNodes(ctx context.Context, b *Playbook) (err error) {
	c := &checker{sources: b.sources}
	for _, name := range slices.Sorted(maps.Keys(b.sets)) {
		set := b.sets[name]
		if set.name == "" {
			continue // No step uses the set.
		}
		sc.sets[set], err = sc.find(ctx, set, nil)
		if err != nil {
			c.fail(set.line, "the node set %s: %v", name, err)
		}
	}
	sc.listSets(ctx, b, c)
	if err := c.err(); err != nil {
		return err
	}
	sc.kept, err = sc.keepAgain(ctx, b.body.steps)
	return err
}

// block runs a block's steps, then its rescue steps on the nodes that failed, then every always
// step. It returns the first failure.
func (sc *scope) block(ctx context.Context, b block) error {
	failure := sc.steps(ctx, b.steps)
	sc.recordSound(b)
	if err := sc.rescue(ctx, b.rescue, failure != nil); failure == nil {
		failure = err
	} else if err != nil {
		sc.Observer.Note("rescue", "failed too: "+err.Error())
	}
	if len(sc.cohort.left) > 0 {
		sc.recordSound(b)
	}
	cleanup := *sc
	cleanup.cleanup, cleanup.failures = true, sc.cohort
	if sc.batch == nil {
		cleanup.cohort = openCohort() // The account is of the playbook's steps, not of its clean-up.
	}
	for _, s := range b.always {
		if ctx.Err() != nil {
			sc.Observer.Note(s.name, "not run, though it is under always")
			return errors.Join(rollout.ErrInterrupted, failure)
		}
		failure = sc.firstFailure(failure, s, cleanup.attempt(ctx, s))
	}
	return failure
}

// steps runs steps in order, and returns the first failure. That ends the playbook's own steps, but a
// batch or a rescue goes on while any of its nodes remains.
func (sc *scope) steps(ctx context.Context, steps []*step) (failure error) {
	for _, s := range steps {
		interrupted := sc.interrupted(ctx)
		if failure == nil && interrupted {
			failure = rollout.ErrInterrupted
		}
		mayEnd := failure != nil || sc.rescuing && len(sc.cohort.nodes) > 0
		if interrupted || mayEnd && !sc.rehearses() && len(sc.remaining()) == 0 {
			sc.Observer.Note(s.name, "not run")
			sc.leave(departure{step: s}, sc.remaining()...)
			sc.noteMissed(s)
			continue
		}
		failure = sc.firstFailure(failure, s, sc.attempt(ctx, s))
		if sc.cohort.open && failure == nil { // The account selects the nodes of a failed step again.
			sc.results.release(func(reader *step) bool { return reader == s || reader.within == s })
		}
		if failure == nil && sc.batch != nil && !sc.DryRun && !s.rescues {
			failure = sc.firstFailure(nil, s, sc.batch.budget.CheckLimit())
		}
	}
	return failure
}

// firstFailure returns the earlier failure or, if there is none, that of the step.
func (sc *scope) firstFailure(earlier error, s *step, err error) error {
	if err != nil && earlier == nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	if err != nil {
		sc.Observer.Note(s.name, "failed too: "+err.Error())
	}
	return earlier
}

// attempt runs a step of any kind. If it fails, the nodes for which it failed leave the cohort.
func (sc *scope) attempt(ctx context.Context, s *step) error {
	sc.reopen(s)
	err := sc.step(ctx, s)
	if sc.rehearses() && errors.Is(err, errUnknown) {
		sc.Observer.Note(s.name, "not tried, since it needs the reply of an earlier step")
		return nil
	}
	if err != nil {
		sc.attribute(s, err, sc.interrupted(ctx))
	}
	return err
}

// step does the work of a step, by its kind.
func (sc *scope) step(ctx context.Context, s *step) error {
	sc.current, sc.preselection = s, nil
	if s.local != nil {
		return sc.local(ctx, s)
	}
	if s.group == nil && s.action == "" {
		if wanted, err := sc.isWanted(ctx, s, facts.Value{}); !wanted {
			return err
		}
		return sc.sleep(ctx, s)
	}
	targets, err := sc.targets(ctx, s)
	if err == nil && s.forEach == nil && !isEmpty(targets) {
		if targets = sc.pending(s, targets); isEmpty(targets) {
			return nil
		}
	}
	if err == nil && !s.testsItems() {
		targets = sc.newReading(s, facts.Value{}).applyWhen(ctx, targets)
	}
	switch {
	case err == nil && isEmpty(targets):
		sc.Observer.Note(s.name, "has no nodes")
	case err == nil && s.group != nil:
		err = sc.group(ctx, s, targets)
	case err == nil:
		err = sc.action(ctx, s, targets)
	}
	return err
}

func (sc *scope) sleep(ctx context.Context, s *step) error {
	if sc.hasSlept(s) {
		return nil
	}
	wait := sc.settings[s].sleep
	sc.Observer.Note(s.name, "sleeps for "+wait.String())
	err := sc.pause(ctx, wait)
	if err == nil && s.isResumable() {
		sc.recorder.Add(client.RunEvent{Kind: protocol.RunSlept, RunPlace: sc.place(s)})
	}
	return err
}

// group runs a block on one batch after another.
func (sc *scope) group(ctx context.Context, s *step, targets client.Found) error {
	return sc.rollOut(ctx, s, targets, func(budget *rollout.Budget, b client.Batch) error {
		var err error
		b.Targets, err = sc.confirmBatch(ctx, s, budget, b.Targets)
		if len(b.Targets) == 0 {
			return err
		}
		inner := *sc
		inner.outer, inner.results = sc, results{}
		inner.batch, inner.cohort = &batch{Batch: b, group: s, budget: budget}, newCohort(b.Targets)
		sc.noteUp(b.Targets)
		interrupted := sc.interrupted(ctx)
		inner.beginBatch()
		err = inner.block(ctx, *s.group)
		inner.endBatch(ctx, inner.remaining())
		inner.results.release(func(reader *step) bool { return reader.within == s })
		sc.results.add(inner.results)
		sc.cohort.noteFailure(inner.cohort.first)
		for _, node := range b.Targets {
			if !interrupted && !sc.neverConfirmed(s, node) && !sc.membershipOf(s).excludes(node) {
				sc.started[node] = true
			}
			if d, left := inner.cohort.left[node]; left {
				sc.cohort.leave(node, d)
			}
		}
		if err != nil {
			return attributedError{err}
		}
		return nil
	})
}

// noteUp records that some nodes are connected.
func (r *run) noteUp(nodes []string) {
	for _, node := range nodes {
		r.wasUp[node] = true
	}
}

// stop returns the channel that interrupts this scope. Only the context can interrupt an
// always step.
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
	if d > 0 && !sc.rehearses() {
		select {
		case <-time.After(d):
		case <-sc.stop():
		case <-ctx.Done():
		}
	}
	if sc.interrupted(ctx) {
		return rollout.ErrInterrupted
	}
	return nil
}
