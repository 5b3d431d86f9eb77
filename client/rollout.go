package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A rollout sends a plan's batches and gives each target one outcome.
type rollout struct {
	*Plan
	exchange transport.Exchange
	obs      Observer
	stop     <-chan struct{} // The observer's, until it has been seen closed.
	summary  Summary

	running    map[string]bool
	unknown    map[string]bool    // Names that the roster lacks, for which nothing is queued.
	toQueue    []transport.Result // Down targets whose outcome waits for the queue.
	unanswered []transport.Result // Outcomes that the job's record does not have yet.
	connected  int
	finished   int // Connected targets that were sent to and have an outcome.
	failures   int
}

func newRollout(p *Plan, exchange transport.Exchange, obs Observer) *rollout {
	r := &rollout{
		Plan: p, exchange: exchange, obs: obs, stop: obs.Stop,
		summary: Summary{ID: p.ID, Targets: len(p.Targets)},
		running: map[string]bool{}, unknown: map[string]bool{},
	}
	for _, e := range p.chosen.Nodes {
		if e.Unknown {
			r.unknown[e.Identity] = true
		}
	}
	for _, batch := range p.Batches {
		r.connected += len(batch)
	}
	return r
}

func (r *rollout) run(ctx context.Context) {
	for _, result := range r.settled() {
		r.conclude(result)
	}
	r.unanswered = nil // The record was opened with these.

	batches := r.Batches
	if r.req.DryRun && len(batches) > 0 {
		batches = [][]string{slices.Concat(batches...)}
	}
	var unsent []string
	for i, batch := range batches {
		if i > 0 {
			r.drain(ctx)
			r.pause(ctx, *r.req.Rollout.BatchSleep)
		}
		if r.obs.Batch != nil && r.going(ctx) {
			r.obs.Batch(Batch{Number: i + 1, Of: len(batches), Targets: batch})
		}
		unsent = append(unsent, r.send(ctx, batch)...)
	}
	// A single batch is on its way, whatever its results: queue without delay.
	// Otherwise queueing is the last step, which a failed rollout does not take.
	if r.stepwise() {
		r.drain(ctx)
	}
	r.queue(ctx)
	if !r.detached() {
		r.drain(ctx)
	}

	for _, identity := range unsent {
		r.conclude(transport.Unanswered(identity, protocol.Skipped, "not sent: "+r.summary.Stopped))
	}
	if !r.detached() {
		for _, identity := range slices.Sorted(maps.Keys(r.running)) {
			r.conclude(transport.Unanswered(identity, protocol.Silent, "no result before the wait was interrupted; it may have run"))
		}
	}
	r.release()
	if r.summary.Counts[Skipped] == 0 && len(unsent) == 0 && !r.queues() {
		r.summary.Stopped = "" // There was nothing left to stop.
	}
}

func (r *rollout) stepwise() bool {
	o := r.req.Rollout
	return !r.detached() && (len(r.Batches) > 1 || o.Concurrency > 0 || o.Canary > 0 || o.MaxFailures.set)
}

// send sends one batch within the window, and returns what it did not send.
func (r *rollout) send(ctx context.Context, batch []string) (unsent []string) {
	window := r.window(batch)
	if r.req.DryRun {
		window = len(batch)
	}
	for len(batch) > 0 && r.going(ctx) {
		n := min(len(batch), window-len(r.running))
		if n == 0 {
			r.await(ctx, nil)
			continue
		}
		if err := r.exchange.Send(ctx, batch[:n]); err != nil {
			r.halt(err.Error())
			break
		}
		for _, identity := range batch[:n] {
			r.running[identity] = true
		}
		batch = batch[n:]
		r.awaitGone(ctx)
	}
	return batch
}

// awaitGone takes in the targets that went down after they were selected. A call
// that detaches or queues at once would otherwise miss them.
func (r *rollout) awaitGone(ctx context.Context) {
	exchange, ok := r.exchange.(interface{ Gone() []string })
	if !ok {
		return
	}
	for _, identity := range exchange.Gone() {
		for r.running[identity] && ctx.Err() == nil {
			r.await(ctx, nil)
		}
	}
}

// going reports whether more may be sent. It first takes in every result that
// is ready, since one of them may be the failure that stops the rollout.
func (r *rollout) going(ctx context.Context) bool {
	for r.summary.Stopped == "" {
		select {
		case event := <-r.exchange.Events():
			r.handle(event)
			if event.Output == nil {
				continue
			}
		default:
		}
		select {
		case <-r.stop:
			r.interrupt()
		case <-ctx.Done():
			r.interrupt()
		default:
			return r.summary.Stopped == ""
		}
	}
	return false
}

func (r *rollout) interrupt() {
	r.stop = nil
	r.halt("the rollout was interrupted")
}

func (r *rollout) halt(reason string) {
	if r.summary.Stopped == "" {
		r.summary.Stopped = reason
	}
}

// await waits for one thing to happen, and reports whether it was the timer.
func (r *rollout) await(ctx context.Context, timer <-chan time.Time) (rang bool) {
	select {
	case event := <-r.exchange.Events():
		r.handle(event)
	case <-r.stop:
		r.interrupt()
	case <-ctx.Done():
		r.interrupt()
	case <-timer:
		return true
	}
	return false
}

func (r *rollout) drain(ctx context.Context) {
	for len(r.running) > 0 && ctx.Err() == nil {
		r.await(ctx, nil)
	}
}

func (r *rollout) pause(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	for r.summary.Stopped == "" && !r.await(ctx, timer.C) {
	}
}

func (r *rollout) handle(event transport.Event) {
	switch {
	case event.Result != nil && r.running[event.Result.Identity]:
		delete(r.running, event.Result.Identity)
		r.conclude(*event.Result)
		r.judge(event.Result)
	case event.Output != nil && r.obs.Output != nil:
		r.obs.Output(Output{Sender: event.Output.Identity, Stderr: event.Output.Stderr, Data: event.Output.Data})
	case event.Stop != "":
		r.halt(event.Stop)
	}
}

// judge stops the rollout if a sent target's result is one failure too many.
func (r *rollout) judge(result *transport.Result) {
	o := r.req.Rollout
	r.finished++
	if r.req.DryRun || result.Outcome == protocol.OK {
		return
	}
	if r.finished <= o.Canary {
		r.halt(fmt.Sprintf("the canary %s was not ok", result.Identity))
	}
	if result.Outcome == protocol.Down || result.Outcome == protocol.Skipped {
		return
	}
	if r.failures++; o.MaxFailures.set && r.failures > o.MaxFailures.Floor(r.connected) {
		r.halt(fmt.Sprintf("more targets failed than the limit of %s", o.MaxFailures))
	}
}

// conclude reports a target's outcome, unless it may yet be queued.
func (r *rollout) conclude(result transport.Result) {
	if result.Outcome == protocol.Down && r.queues() && !r.unknown[result.Identity] {
		r.toQueue = append(r.toQueue, result)
		return
	}
	r.report(result)
}

func (r *rollout) report(result transport.Result) {
	if !result.Replied && result.Outcome != protocol.Queued {
		r.unanswered = append(r.unanswered, result)
	}
	out := newResult(r.req.Agent, r.req.Action, result)
	r.summary.add(out)
	if r.obs.Result != nil {
		r.obs.Result(out)
	}
}

// queue leaves the call with the broker for the down targets.
func (r *rollout) queue(ctx context.Context) {
	if !r.queues() || !r.going(ctx) || len(r.toQueue) == 0 {
		return
	}
	var identities []string
	for _, result := range r.toQueue {
		identities = append(identities, result.Identity)
	}
	r.toQueue = nil
	outcome, reason := protocol.Queued, "queued as job "+r.ID+" until "+time.Now().Add(r.req.Queue).UTC().Format("2006-01-02 15:04:05 UTC")
	if err := r.exchange.Queue(ctx, identities, r.req.Queue); err != nil {
		outcome, reason = protocol.Down, "not connected, and not queued: "+err.Error()
		if transport.IsDoubt(err) {
			outcome, reason = protocol.Silent, "not connected; it may have been queued, and may then run: "+err.Error()
		}
	}
	for _, identity := range identities {
		r.report(transport.Unanswered(identity, outcome, reason))
	}
}

// release reports the down targets that were not queued after all.
func (r *rollout) release() {
	for _, result := range r.toQueue {
		result.Message += "; not queued"
		r.report(result)
	}
	r.toQueue = nil
}
