package playbook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/wire/protocol"
)

// leaveTimeout limits the wait for the record in a run that is cleaning up or leaving.
const leaveTimeout = 2 * time.Second

// A Resume says how to go on with a run.
type Resume struct {
	Run *client.Run
	// AllowChanges accepts a playbook that is not the one that the run last had.
	AllowChanges bool
	// IncludeSilent repeats an action where it may have run, or may still be running.
	IncludeSilent bool
	// CleanupOnly runs only the clean-up steps.
	CleanupOnly bool
	// TakeLock is called once the actions of the earlier attempts have ended, and again while the lock is held.
	TakeLock func(ctx context.Context, name string) error
	// Waiting is told once if the lock is held.
	Waiting func(text string)
}

// flags holds the options that a resumed run keeps.
type flags struct {
	Collective       string        `json:"collective"`
	Online           *bool         `json:"online,omitempty"`
	Broadcast        bool          `json:"broadcast,omitempty"`
	DiscoveryTimeout time.Duration `json:"discovery_timeout_ns,omitempty"`
	// Filter, Nodes and Limit are the run's [Narrowing]. Nodes is null if it names none.
	Filter filter.Spec `json:"filter,omitzero"`
	Nodes  []string    `json:"nodes"`
	Limit  string      `json:"limit,omitempty"`
	// Proposal is the id of the proposal that the run is made under.
	Proposal string `json:"proposal,omitempty"`
}

func flagsOf(o Options) flags {
	fleet := o.Fleet
	f := flags{
		Collective: fleet.Collective, Online: fleet.Online, Broadcast: fleet.Broadcast,
		DiscoveryTimeout: fleet.DiscoveryTimeout, Filter: o.Only.Filter, Nodes: o.Only.Nodes, Limit: o.Only.Limit.String(),
	}
	if o.Proposal != nil {
		f.Proposal = o.Proposal.ID
	}
	return f
}

// Proposal returns the proposal that the run was started under, or nil. A clean-up goes ahead without
// one that has ended, and warns of that.
func (r *Resume) Proposal(ctx context.Context, fleet *client.Client, warn func(string)) (*client.Proposal, error) {
	var f flags
	_ = json.Unmarshal(r.Run.Attempts[0].Flags, &f) // Options reports flags that cannot be read.
	if f.Proposal == "" {
		return nil, nil
	}
	p, err := fleet.Proposal(ctx, f.Proposal)
	if err == nil {
		err = p.CheckRun()
	}
	switch {
	case err == nil:
		return p, nil
	case r.CleanupOnly:
		warn(err.Error() + "; steps that need approval will be denied")
		return nil, nil
	}
	return nil, fmt.Errorf("the run needs its proposal: %w", err)
}

// retakeLock takes the run's lock. If the last attempt was killed, its lease has yet to lapse.
func (r *Resume) retakeLock(ctx context.Context, name string, stop <-chan struct{}) error {
	deadline := time.Now().Add(protocol.LockLease + time.Second)
	for waited := false; ; waited = true {
		err := r.TakeLock(ctx, name)
		locked, isLocked := errors.AsType[*client.LockedError](err)
		if !isLocked || time.Now().After(deadline) {
			return err
		}
		if !waited {
			r.Waiting("Waiting for the lock " + name + ", which " + locked.Holder + " had.")
		}
		select {
		case <-stop:
			return err
		default:
		}
		if !retry.Sleep(ctx, 250*time.Millisecond) {
			return err
		}
	}
}

// Options returns the options with which the run was started. given holds its sensitive inputs,
// which the record lacks.
func (r *Resume) Options(given map[string]string) (Options, error) {
	first := r.Run.Attempts[0]
	o := Options{Inputs: map[string]string{}, Resume: r, Record: Recording{Lock: first.Lock}}
	maps.Copy(o.Inputs, first.Inputs)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(first.Sensitive, name) {
			return o, fmt.Errorf("a resumed run keeps its inputs, and %.64q is not a sensitive one that it lacks; "+
				"start a new run to change an input", name)
		}
		o.Inputs[name] = given[name]
	}
	var f flags
	if err := json.Unmarshal(first.Flags, &f); err != nil {
		return o, fmt.Errorf("reading the run's flags: %w", err)
	}
	o.Fleet = client.Selection{
		Collective: f.Collective, Online: f.Online, Broadcast: f.Broadcast, DiscoveryTimeout: f.DiscoveryTimeout,
	}
	o.Only = Narrowing{Filter: f.Filter, Nodes: f.Nodes}
	var err error
	if f.Limit != "" {
		o.Only.Limit, err = client.ParseAmount(f.Limit)
	}
	return o, err
}

// Nodes returns the nodes that the run has selected so far, sorted.
func (r *Resume) Nodes() []string {
	nodes := slices.Concat(slices.Collect(maps.Values(historyOf(r.Run).selected))...)
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// perform runs the playbook's steps, or only its clean-up, and ends the attempt's record.
func (sc *scope) perform(ctx context.Context, b *Playbook) error {
	sc.openRecord(ctx, b)
	var err error
	var stopped string
	if sc.Resume != nil && sc.Resume.CleanupOnly {
		if !sc.Resume.Run.IsComplete() {
			stopped = "only the clean-up steps were run"
		}
		err = sc.cleanUp(ctx, b)
	} else {
		err = sc.block(ctx, b.body)
	}
	if err != nil {
		stopped = err.Error()
	}
	sc.closeRecord(ctx, stopped)
	return err
}

// takeOver makes this process the run's holder, and brings the earlier attempts' results into the
// top scope. If it fails, it has sent nothing.
func (sc *scope) takeOver(ctx context.Context, b *Playbook) error {
	resume := sc.Resume
	start, err := sc.start(b)
	if err != nil {
		return err
	}
	sc.past = historyOf(resume.Run)
	if err := sc.checkChanges(b, &start); err != nil {
		return err
	}
	if sc.recorder, err = sc.session.ResumeRun(ctx, resume.Run, start, sc.Record.Stop); err != nil {
		return err
	}
	if err := sc.settle(ctx, b); err != nil {
		return err
	}
	if err := sc.checkShipped(b); err != nil {
		return err
	}
	if err := sc.checkSilent(b.byKey()); err != nil {
		return err
	}
	if err := sc.checkLocal(b.byKey()); err != nil {
		return err
	}
	if sc.Record.Lock != "" {
		if err := resume.retakeLock(ctx, sc.Record.Lock, sc.Stop); err != nil {
			return err
		}
	}
	sc.restore(b, func(*pastBatch) bool { return true })
	return nil
}

// restore puts earlier results where references find them: those outside groups if this is the top
// scope, and those of the batches that pass a test.
func (sc *scope) restore(b *Playbook, wanted func(*pastBatch) bool) {
	steps := b.byKey()
	for _, place := range sc.past.places {
		s, inBatch := steps[place.Step], sc.past.batches[place.Batch]
		switch {
		case s == nil || s.group != nil:
			continue
		case inBatch == nil && (sc.batch != nil || !s.isResumable()):
			continue
		case inBatch != nil && (s.within == nil || !s.within.isResumable() || !wanted(inBatch)):
			continue
		case sc.batch != nil && (s.cleanup || s.rescues):
			continue // The batch's clean-up runs again.
		}
		for node, e := range sc.past.results[place] {
			if inBatch == nil || sc.past.isCurrent(inBatch, node) {
				sc.restoreResult(s, node, e)
			}
		}
	}
	for _, latest := range sc.past.latest {
		for node := range latest {
			sc.wasUp[node], sc.started[node] = true, true
		}
	}
}

var errReplyLost = errors.New("neither the run's record nor the step's job holds it")

func (sc *scope) restoreResult(s *step, node string, e *client.RunEvent) {
	result := client.Result{Sender: node, Outcome: client.Outcome(e.Outcome), Message: e.Message, Data: e.Reply}
	if e.Reply == nil && s.lastReader != nil {
		sc.results.merge(s, node, record{outcome: result.Outcome, unreadable: errReplyLost})
	} else {
		sc.results.put(s, result)
	}
	sc.noteStarted(s, result)
	if result.Outcome == client.OK && s.local == nil {
		sc.wasUp[node] = true
	}
	failed := result.Outcome == client.Failed || result.Outcome == client.Denied || result.Outcome == client.Silent
	if failed && !e.Excused && sc.Resume.CleanupOnly && sc.cohort.has(node) && s.local == nil {
		sc.cohort.leave(node, departure{step: s, failed: true, message: e.Message})
	}
}

func (b *Playbook) byKey() map[string]*step {
	steps := make(map[string]*step, len(b.steps))
	for _, s := range b.steps {
		steps[s.key] = s
	}
	return steps
}

// cleanUp runs the rescue and always steps of each batch that did not get through them, and then the
// playbook's always steps. The rescue is also for the nodes that were left part-way, because nothing
// else would put them back in service.
func (sc *scope) cleanUp(ctx context.Context, b *Playbook) (failure error) {
	steps := b.byKey()
	for _, serial := range slices.Sorted(maps.Keys(sc.past.batches)) {
		past := sc.past.batches[serial]
		group := steps[past.group]
		nodes := slices.DeleteFunc(slices.Clone(past.nodes), func(node string) bool { return !sc.past.isCurrent(past, node) })
		if group == nil || group.group == nil || len(nodes) == 0 {
			continue
		}
		needsRescue := func(node string) bool {
			return len(group.group.rescue) > 0 && !contains(past.sound, node) && !contains(past.finished, node)
		}
		sc.cohort.markRescued(slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
			return !contains(past.sound, node)
		})...)
		if past.ended && !sc.cleanupFailed(group, past) && !slices.ContainsFunc(nodes, needsRescue) {
			continue
		}
		inner := *sc
		inner.outer, inner.results, inner.cohort = sc, results{}, newCohort(nodes)
		inner.batch = &batch{
			Batch: client.Batch{Number: 1, Of: 1, Targets: nodes}, serial: serial, group: group,
			budget: sc.newBudget(group, [][]string{nodes}),
		}
		inner.restore(b, func(other *pastBatch) bool { return other == past })
		for _, node := range nodes {
			if needsRescue(node) {
				inner.cohort.leave(node, departure{step: group, failed: true, message: "the run left it part-way"})
			} else {
				inner.cohort.markRescued(node)
			}
		}
		sc.announce(group, inner.batch.Batch)
		err := inner.block(ctx, block{rescue: group.group.rescue, always: group.group.always})
		inner.endBatch(ctx, past.finished)
		for _, node := range nodes {
			if needsRescue(node) && inner.cohort.left[node].rescued {
				sc.cohort.markRescued(node)
			}
		}
		failure = sc.firstFailure(failure, group, err)
	}
	return errors.Join(failure, sc.block(ctx, block{always: b.body.always}))
}

// cleanupFailed reports whether one of a group's always steps left something to do in a batch.
func (sc *scope) cleanupFailed(group *step, b *pastBatch) bool {
	for place, results := range sc.past.results {
		isStep := func(s *step) bool { return s.key == place.Step }
		if place.Batch != b.serial || !slices.ContainsFunc(group.group.always, isStep) {
			continue
		}
		for _, result := range results {
			if !result.IsSettled() {
				return true
			}
		}
	}
	return false
}

// someOf names the first few of some nodes.
func someOf(nodes []string) string { return calltext.SomeOf(nodes, 10, 10) }
