package caller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
)

// A record keeps a call's job record up to date. A detached or queued call fails without
// one; any other call goes on, after a warning. A nil record does nothing during the call.
type record struct {
	*Caller
	id   string
	wait time.Duration // How long a result may take from now.
	open protocol.JobOpen

	// The answer and the error from opening the record are set before opened is closed.
	opened chan struct{}
	answer protocol.JobOpened
	err    error
	// postponed is true until the record of a call that sends once has been opened.
	postponed bool

	// cancellation is the answer to a note, once one has said that the job is cancelled.
	cancellation atomic.Pointer[protocol.JobNoted]
}

const (
	// recordTimeout limits the wait for the store, in a call that can go on without it.
	recordTimeout = 3 * time.Second
	// renewEvery is how often a running call tells the broker that it is still there.
	renewEvery = protocol.JobLease / 4
)

func (x *exchange) openRecord(ctx context.Context, request protocol.Request) (*record, error) {
	o := &x.order
	r := &record{Caller: x.Caller, id: o.Call.ID, wait: o.Timeout, opened: make(chan struct{})}
	if !o.Call.Detached {
		r.wait += protocol.JobLease
	}
	request.Private = nil
	r.open = protocol.JobOpen{
		Request: request.Encode(), Targets: o.Fleet, Options: o.Options,
		Tracked: o.MustRecord, Provisional: !o.MustRecord,
		Note: protocol.JobNote{Outcomes: o.Known, Wait: r.wait.Milliseconds(), Confirms: o.Confirms},
	}
	if o.MustRecord {
		return r, r.mustOpen(ctx, o.Call.Detached)
	}
	if o.ReadOnly && !o.Batched {
		x.workers.Go(func() {
			r.tryOpen(context.Background())
			close(r.opened)
			// A short call saves this write: closing the record confirms it too.
			if retry.Sleep(x.ctx, pollInterval) {
				r.confirm(x.ctx)
			}
		})
		return r, nil
	}
	if o.SendsOnce {
		r.postponed = true
		return r, nil
	}
	limited, cancel := context.WithTimeout(x.ctx, recordTimeout)
	defer cancel()
	r.openNow(limited, !o.Batched)
	if !o.Batched && !r.answer.Confirmed { // The note before a batch confirms the record too.
		r.confirm(limited)
	}
	return r, nil
}

// openNow opens the record, and waits for the answer. sendsToAll says that every connected target
// is sent to straight afterwards, which lets the broker confirm the record without a further question.
func (r *record) openNow(ctx context.Context, sendsToAll bool) {
	defer close(r.opened)
	r.postponed = false
	if sendsToAll {
		r.open.Asked = protocol.At(time.Now())
	}
	r.tryOpen(ctx)
}

// confirm tells the broker that this client knows of the record, which is otherwise hidden if
// the client dies. If that fails, the next renewal does it.
func (r *record) confirm(ctx context.Context) {
	if r.err == nil {
		_, _ = r.note(ctx, protocol.JobNote{Wait: r.wait.Milliseconds()})
	}
}

// mustOpen opens the record of a call that cannot go on without one.
func (r *record) mustOpen(ctx context.Context, detached bool) (err error) {
	defer close(r.opened)
	r.answer, err = Ask(ctx, r.Caller, protocol.OpJobOpen, r.open)
	if err != nil {
		return fmt.Errorf("storing the job: %w", err)
	}
	if !detached || r.answer.Delivers {
		return nil
	}
	err = errors.New("a broker runs an earlier release, which cannot deliver a detached call; upgrade the brokers")
	skipped := protocol.JobOutcome{Outcome: protocol.Skipped, Reason: "not sent: " + err.Error(), Targets: r.open.Targets}
	// The command fails whether or not the record gets the reason.
	_, _ = r.note(ctx, protocol.JobNote{Outcomes: []protocol.JobOutcome{skipped}, Closed: true})
	return err
}

func (r *record) tryOpen(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	r.answer, r.err = askWhile(ctx, r.Caller, protocol.OpJobOpen, r.open, isDisconnected)
}

// stored reports whether the broker has the record by now.
func (r *record) stored() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.opened:
		return r.err == nil
	default:
		return false
	}
}

// note updates the record. It waits for a lost connection, but not for a store that is
// unavailable, which would delay the call.
func (r *record) note(ctx context.Context, note protocol.JobNote) (protocol.JobNoted, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	note.ID = r.id
	state, err := askWhile(ctx, r.Caller, protocol.OpJobNote, note, isDisconnected)
	if state.CancelledBy != "" {
		r.cancellation.Store(&state)
	}
	return state, err
}

// mustNote updates the record, and waits through a failover of the broker or its store.
func (r *record) mustNote(ctx context.Context, note protocol.JobNote) (protocol.JobNoted, error) {
	note.ID = r.id
	return Ask(ctx, r.Caller, protocol.OpJobNote, note)
}

// noteSending stores that some targets are about to be sent to. After an error they must
// not be, because the record may come to call them skipped. all is true if they are all the
// connected targets.
func (r *record) noteSending(ctx context.Context, identities []string, all bool) error {
	if r != nil && r.postponed {
		r.openNow(ctx, all)
		if err := ctx.Err(); err != nil || r.answer.Confirmed {
			return err
		}
	}
	if !r.stored() || !r.answer.Tracks {
		return r.checkCancelled(ctx)
	}
	// A failover of the store can follow that of the connection, and each has its own time.
	if _, err := r.conn(ctx); err != nil {
		return err
	}
	state, err := r.mustNote(ctx, protocol.JobNote{Sending: identities, Wait: r.wait.Milliseconds()})
	if err != nil {
		return fmt.Errorf("the job's record cannot be updated: %w", err)
	}
	return forbidsSending(state)
}

// forbidsSending returns an error if the answer to a note says that nothing more may be sent.
func forbidsSending(state protocol.JobNoted) error {
	switch {
	case state.CancelledBy != "":
		return errors.New(cancelled(state))
	case state.Abandoned:
		return fmt.Errorf("this client was out of contact with the broker for over %v, so the job was ended",
			protocol.JobLease)
	case !state.Tracks:
		return errors.New("the connection moved to a broker of an earlier release; upgrade the brokers")
	}
	return nil
}

// goneDown is the reason for a target that was connected when it was selected.
const goneDown = "no longer connected"

// noteDown stores that some targets were not sent to after all, in case this client dies.
func (r *record) noteDown(ctx context.Context, identities []string) {
	if len(identities) == 0 || !r.stored() {
		return
	}
	down := protocol.JobOutcome{Outcome: protocol.Down, Reason: goneDown, Targets: identities}
	// If this fails, closing the record stores the outcome.
	_, _ = r.note(ctx, protocol.JobNote{Outcomes: []protocol.JobOutcome{down}})
}

// checkCancelled returns an error if the job was cancelled. A store that does not answer
// is no error.
func (r *record) checkCancelled(ctx context.Context) error {
	if !r.stored() {
		return nil
	}
	// Without this wait, a cancellation would be missed during a long failover.
	if _, err := r.conn(ctx); err != nil {
		return err
	}
	if r.isCancelled(ctx) {
		return errors.New(cancelled(*r.cancellation.Load()))
	}
	return nil
}

// seenCancelled reports whether some answer so far has said that the job is cancelled.
func (r *record) seenCancelled() bool { return r != nil && r.cancellation.Load() != nil }

// isCancelled reports whether the job is known to be cancelled, after asking the store.
func (r *record) isCancelled(ctx context.Context) bool {
	if !r.stored() {
		return false
	}
	if !r.seenCancelled() {
		_, _ = r.note(ctx, protocol.JobNote{}) // The call does not depend on the store.
	}
	return r.seenCancelled()
}

func cancelled(state protocol.JobNoted) string {
	return "the job was cancelled by " + state.CancelledBy
}

// openAtLast tries again to open the record of a call that has ended, and warns if that fails. The
// store may be back, or may have stored the record late.
func (r *record) openAtLast() bool {
	warning := "this call has no job record: "
	if _, refused := errors.AsType[*protocol.Refusal](r.err); r.open.Asked != 0 && !refused {
		// The broker may have confirmed the record in an answer that was lost.
		warning = "this call has no job record, or its record may be incomplete: "
	}
	r.open.Asked = 0
	r.tryOpen(context.Background())
	if r.err != nil {
		r.noRecord.Do(func() { r.warn(warning + r.err.Error()) })
	}
	return r.err == nil
}

// close makes the record agree with what the client has reported. It adds the outcomes that
// no reply gave, and the client's copies of any replies that the brokers have not stored.
func (r *record) close(outcomes []protocol.JobOutcome, complete bool, copies *replyCopies) {
	if r.postponed {
		r.openNow(context.Background(), false)
	}
	<-r.opened
	if r.err != nil && !r.openAtLast() {
		return
	}
	if len(outcomes) == 0 && !complete {
		return
	}
	ctx := context.Background()
	last := protocol.JobNote{Outcomes: append(outcomes, copies.refusals...), Closed: complete, HasCopies: true}
	state, err := r.mustNote(ctx, last)
	if err == nil && len(state.Missing) > 0 {
		err = copies.supply(state.Missing, func(frames [][]byte) error {
			_, err := r.mustNote(ctx, protocol.JobNote{Frames: frames})
			return err
		})
		if err == nil {
			last.HasCopies = false
			_, err = r.mustNote(ctx, last)
		}
	}
	if err != nil {
		r.warn("the job's record may be incomplete: " + err.Error())
	}
}
