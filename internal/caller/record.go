package caller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A record keeps a call's job record up to date. Only a detached or queued call
// depends on it: any other goes on without, after a warning. The methods of a
// nil record do nothing.
type record struct {
	*Caller
	id   string
	wait time.Duration // How long a result may take from now.

	opened chan struct{}
	err    error // Of opening; set before opened is closed.
}

const (
	// recordTime bounds how long a call that can do without the store waits for it.
	recordTime = 3 * time.Second
	// renewEvery is how often a running call says that results are still expected.
	renewEvery = 10 * time.Second
)

func (x *exchange) openRecord(ctx context.Context, seal protocol.Request) (*record, error) {
	o := &x.order
	r := &record{Caller: x.Caller, id: o.Call.ID, wait: o.Timeout, opened: make(chan struct{})}
	if !o.Call.Detached {
		r.wait += 2 * renewEvery
	}
	seal.Private = nil
	open := protocol.JobOpen{Request: seal.Encode(), Targets: o.Fleet, Note: protocol.JobNote{Outcomes: o.Known, Wait: r.wait.Milliseconds()}}
	if o.MustRecord {
		close(r.opened)
		if _, err := Ask(ctx, x.Caller, protocol.OpJobOpen, open); err != nil {
			return nil, fmt.Errorf("storing the job: %w", err)
		}
		return r, nil
	}
	go func() {
		defer close(r.opened)
		ctx, cancel := context.WithTimeout(context.Background(), recordTime)
		defer cancel()
		_, r.err = bus.Ask(ctx, r.link, protocol.OpJobOpen, open)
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

func (r *record) note(ctx context.Context, note protocol.JobNote) (protocol.JobState, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTime)
	defer cancel()
	note.ID = r.id
	return bus.Ask(ctx, r.link, protocol.OpJobNote, note)
}

// check returns an error if the job was cancelled. A store that does not answer
// does not stop a rollout.
func (r *record) check(ctx context.Context) error {
	if !r.stored() {
		return nil
	}
	if state, err := r.note(ctx, protocol.JobNote{}); err == nil && state.CancelledBy != "" {
		return errors.New(cancelled(state))
	}
	return nil
}

func cancelled(state protocol.JobState) string {
	return "the job was cancelled by " + state.CancelledBy
}

func (r *record) close(outcomes []protocol.JobOutcome, closed bool) {
	if r == nil {
		return
	}
	if <-r.opened; r.err != nil {
		r.noRecord.Do(func() { r.warn("this call has no job record: " + r.err.Error()) })
		return
	}
	if len(outcomes) == 0 && !closed {
		return
	}
	if _, err := r.note(context.Background(), protocol.JobNote{Outcomes: outcomes, Closed: closed}); err != nil {
		r.warn("the job's record may be incomplete: " + err.Error())
	}
}
