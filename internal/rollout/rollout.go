// Package rollout decides when each target of an operation starts, and when the operation
// stops early. It is the one implementation of batches, pauses, concurrency, canaries,
// failure limits and interruption, for single calls and for playbooks.
//
// A [Rollout] does not know what the work is. A call starts targets by sending them a
// request, and learns their outcomes from events. A playbook step does all the work of a
// batch inside Start. Both record outcomes in a [Budget], which says when to stop.
package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"example.org/muster/internal/wire/transport"
)

// ErrInterrupted is the error of a rollout whose Stop channel closed or whose context ended.
var ErrInterrupted = errors.New("interrupted")

// Options describe a rollout. Budget and Start are required. The functions are called on
// the goroutine that uses the rollout, and may call its methods.
type Options struct {
	// Batches holds the targets. A batch starts when the one before it has finished.
	Batches [][]string
	// Concurrency is the most targets that run at once, or 0 for no limit.
	Concurrency int
	// Pause is the time to wait between batches.
	Pause time.Duration
	// Budget is checked before the first batch, and whenever a target finishes.
	Budget *Budget
	// KeepGoing makes the rollout start every target whatever fails. A canary that is not
	// ok, an interruption and [Rollout.Halt] still stop it.
	KeepGoing bool
	// Stop interrupts the rollout when it is closed. It may be nil.
	Stop <-chan struct{}

	// OnBatch is called with the index of each batch that is about to start. It may be nil.
	OnBatch func(index int)
	// Start starts the work on some targets. Each is running until [Rollout.Finish] names
	// it. An error means that none of them started, and halts the rollout.
	Start func(ctx context.Context, targets []string) error
	// Events is read whenever the rollout waits, and each event is passed to OnEvent. Both
	// are nil if Start finishes its targets before it returns.
	Events  <-chan transport.Event
	OnEvent func(transport.Event)
}

// A Rollout takes targets through their batches once. It is not safe for concurrent use.
type Rollout struct {
	opts    Options
	running map[string]bool
	err     error // The first failure.
	halted  bool
}

// New returns a rollout that has not started.
func New(opts Options) *Rollout {
	return &Rollout{opts: opts, running: map[string]bool{}}
}

// Run starts the batches in turn, and returns the targets that it did not start because
// the rollout halted. Targets may still be running when it returns; see [Rollout.Wait].
func (r *Rollout) Run(ctx context.Context) (skipped []string) {
	r.checkBudget()
	for i, batch := range r.opts.Batches {
		if i > 0 {
			r.Wait(ctx)
			r.pause(ctx)
		}
		if r.opts.OnBatch != nil && r.MayContinue(ctx) {
			r.opts.OnBatch(i)
		}
		skipped = append(skipped, r.startBatch(ctx, batch)...)
	}
	return skipped
}

// startBatch starts a batch's targets as the concurrency limit allows, and returns those
// that it did not start.
func (r *Rollout) startBatch(ctx context.Context, batch []string) (skipped []string) {
	for len(batch) > 0 && r.MayContinue(ctx) {
		room := len(batch)
		if r.opts.Concurrency > 0 {
			room = min(room, r.opts.Concurrency-len(r.running))
		}
		if room == 0 {
			r.waitOnce(ctx, nil)
			continue
		}
		targets := batch[:room:room]
		for _, target := range targets {
			r.running[target] = true
		}
		if err := r.opts.Start(ctx, targets); err != nil {
			r.Halt(err)
			r.Finish(targets...)
			break
		}
		batch = batch[room:]
	}
	return batch
}

// Finish marks targets as no longer running. Record their outcomes in the budget first.
func (r *Rollout) Finish(targets ...string) {
	for _, target := range targets {
		delete(r.running, target)
	}
	r.checkBudget()
}

func (r *Rollout) checkBudget() {
	if err := r.opts.Budget.CheckCanaries(); err != nil {
		r.Halt(err)
	}
	if err := r.opts.Budget.CheckLimit(); err != nil {
		r.Fail(err)
	}
}

// Fail records a failure, and halts the rollout unless KeepGoing is set.
func (r *Rollout) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
	if !r.opts.KeepGoing {
		r.halted = true
	}
}

// Halt records a failure, after which no target starts. Running targets are not affected.
func (r *Rollout) Halt(err error) {
	r.Fail(err)
	r.halted = true
}

// Err returns the first failure, or nil.
func (r *Rollout) Err() error { return r.err }

// IsRunning reports whether a target has started and has not finished.
func (r *Rollout) IsRunning(target string) bool { return r.running[target] }

// Running returns the targets that have started and have not finished, sorted.
func (r *Rollout) Running() []string { return slices.Sorted(maps.Keys(r.running)) }

// MayContinue reports whether more targets may start. It first handles the results that are
// ready, because one of them may be the failure that halts the rollout.
func (r *Rollout) MayContinue(ctx context.Context) bool {
	for !r.halted && r.pollResult() {
	}
	select {
	case <-r.opts.Stop:
		r.interrupt()
	case <-ctx.Done():
		r.interrupt()
	default:
	}
	return !r.halted
}

// pollResult handles an event if one is ready, and reports whether to poll again. It says
// no after live output, so that a node that writes without end cannot stall the rollout.
func (r *Rollout) pollResult() bool {
	select {
	case event := <-r.opts.Events:
		r.opts.OnEvent(event)
		return event.Output == nil
	default:
		return false
	}
}

// Wait handles events until no target is running, or ctx ends.
func (r *Rollout) Wait(ctx context.Context) {
	for len(r.running) > 0 && ctx.Err() == nil {
		r.waitOnce(ctx, nil)
	}
}

// WaitFor handles events until the given targets have finished, or ctx ends.
func (r *Rollout) WaitFor(ctx context.Context, targets []string) {
	for _, target := range targets {
		for r.running[target] && ctx.Err() == nil {
			r.waitOnce(ctx, nil)
		}
	}
}

// pause waits between two batches. It ends early if the rollout halts.
func (r *Rollout) pause(ctx context.Context) {
	timer := time.NewTimer(r.opts.Pause)
	defer timer.Stop()
	for !r.halted && !r.waitOnce(ctx, timer.C) {
	}
}

// waitOnce waits for an event, an interruption or the timer, and reports whether the
// timer fired.
func (r *Rollout) waitOnce(ctx context.Context, timer <-chan time.Time) (fired bool) {
	select {
	case event := <-r.opts.Events:
		r.opts.OnEvent(event)
	case <-r.opts.Stop:
		r.interrupt()
	case <-ctx.Done():
		r.interrupt()
	case <-timer:
		return true
	}
	return false
}

func (r *Rollout) interrupt() {
	r.opts.Stop = nil // A closed channel would end every later wait at once.
	r.Halt(ErrInterrupted)
}
