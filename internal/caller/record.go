package caller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// A record keeps a call's job record up to date. A detached or queued call fails without
// one; any other call goes on, after a warning. The methods of a nil record do nothing.
type record struct {
	*Caller
	id   string
	wait time.Duration // How long a result may take from now.

	opened chan struct{}
	err    error // The error from opening the record. It is set before opened is closed.
}

const (
	// recordTimeout limits the wait for the store, in a call that can go on without it.
	recordTimeout = 3 * time.Second
	// renewEvery is how often a running call tells the broker that results are still expected.
	renewEvery = 10 * time.Second
)

func (x *exchange) openRecord(ctx context.Context, request protocol.Request) (*record, error) {
	o := &x.order
	r := &record{Caller: x.Caller, id: o.Call.ID, wait: o.Timeout, opened: make(chan struct{})}
	if !o.Call.Detached {
		r.wait += 2 * renewEvery
	}
	request.Private = nil
	open := protocol.JobOpen{
		Request: request.Encode(), Targets: o.Fleet, Options: o.Options,
		Note: protocol.JobNote{Outcomes: o.Known, Wait: r.wait.Milliseconds()},
	}
	if o.MustRecord {
		close(r.opened)
		if _, err := Ask(ctx, x.Caller, protocol.OpJobOpen, open); err != nil {
			return nil, fmt.Errorf("storing the job: %w", err)
		}
		return r, nil
	}
	go func() {
		defer close(r.opened)
		ctx, cancel := context.WithTimeout(context.Background(), recordTimeout)
		defer cancel()
		_, r.err = askWhile(ctx, r.Caller, protocol.OpJobOpen, open, isDisconnected)
	}()
	if !o.ReadOnly {
		<-r.opened
	}
	return r, nil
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
// unavailable, which would delay every batch.
func (r *record) note(ctx context.Context, note protocol.JobNote) (protocol.JobState, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	note.ID = r.id
	return askWhile(ctx, r.Caller, protocol.OpJobNote, note, isDisconnected)
}

// checkCancelled returns an error if the job was cancelled. A store that does not answer
// does not stop a rollout.
func (r *record) checkCancelled(ctx context.Context) error {
	if !r.stored() {
		return nil
	}
	// Without this wait, a cancellation would be missed during a long failover.
	if _, err := r.conn(ctx); err != nil {
		return err
	}
	state, err := r.note(ctx, protocol.JobNote{})
	if err == nil && state.CancelledBy != "" {
		return errors.New(cancelled(state))
	}
	return nil
}

func cancelled(state protocol.JobState) string {
	return "the job was cancelled by " + state.CancelledBy
}

func (r *record) close(outcomes []protocol.JobOutcome, complete bool) {
	if r == nil {
		return
	}
	<-r.opened
	if r.err != nil {
		r.noRecord.Do(func() { r.warn("this call has no job record: " + r.err.Error()) })
		return
	}
	if len(outcomes) == 0 && !complete {
		return
	}
	last := protocol.JobNote{ID: r.id, Outcomes: outcomes, Closed: complete}
	if _, err := Ask(context.Background(), r.Caller, protocol.OpJobNote, last); err != nil {
		r.warn("the job's record may be incomplete: " + err.Error())
	}
}
