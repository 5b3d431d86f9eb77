package caller

import (
	"context"
	"slices"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

const (
	followEvery = 250 * time.Millisecond
	// grace is how long a target that disconnected has to come back with its
	// result, or with word that it was interrupted.
	grace = 3 * time.Second
	// brokerGrace is how long the client waits for any broker before it gives
	// up on the results.
	brokerGrace = 20 * time.Second
)

// A follower watches, for a running call, what no reply will tell: targets that
// disconnect, a lost broker, and the job's cancellation.
type follower struct {
	*exchange
	conn        *bus.Conn
	reconnected bool
	heard       time.Time // From the broker.
	renewed     time.Time
	epoch       string
	batches     int
	gone        map[string]time.Time
	cursor      uint64
}

func (x *exchange) follow() {
	f := follower{exchange: x, heard: time.Now(), renewed: time.Now(), gone: map[string]time.Time{}}
	f.conn, _ = x.link.Current() // Without one, the next counts as a reconnection.
	for retry.Sleep(x.ctx, followEvery) {
		ctx, cancel := context.WithTimeout(x.ctx, 5*time.Second)
		if f.look(ctx) == nil {
			f.heard = time.Now()
		} else if _, err := x.link.Current(); err != nil && time.Since(f.heard) > brokerGrace {
			for _, t := range x.replies.waiting() {
				x.replies.settle(t.Identity, protocol.Silent, "lost the connection to the broker"+mayHaveRun)
			}
		}
		cancel()
	}
}

func (f *follower) look(ctx context.Context) error {
	conn, err := f.link.Current()
	if err != nil {
		return err
	}
	if conn != f.conn {
		f.conn, f.reconnected = conn, true
	}
	if f.record.stored() {
		f.tendRecord(ctx)
	}
	return f.checkPresence(ctx)
}

// tendRecord ignores errors: the call does not depend on the store.
func (f *follower) tendRecord(ctx context.Context) {
	var note protocol.JobNote
	if time.Since(f.renewed) > renewEvery {
		note.Wait = f.record.wait.Milliseconds()
	}
	if note.Wait > 0 || f.order.Batched {
		state, err := f.record.note(ctx, note)
		if err == nil && note.Wait > 0 {
			f.renewed = time.Now()
		}
		if state.CancelledBy != "" {
			f.replies.emit(transport.Event{Stop: cancelled(state)})
		}
	}
	// Replies that were published while this client was away are in the record.
	for f.reconnected {
		page, err := bus.Ask(ctx, f.conn, protocol.OpJobReplies, protocol.JobRepliesQuery{ID: f.record.id, Cursor: f.cursor})
		if err != nil || len(page.Frames) == 0 {
			return
		}
		f.cursor = page.Cursor
		for _, data := range page.Frames {
			if frame, err := protocol.DecodeFrame(data); err == nil {
				f.replies.file(frame.From.Identity, data)
			}
		}
	}
}

func (f *follower) checkPresence(ctx context.Context) error {
	now, err := bus.Ask(ctx, f.conn, protocol.OpPresence, protocol.PresenceQuery{})
	if err != nil {
		return err
	}
	if batches := f.replies.batchCount(); now.Epoch == f.order.Epoch {
		// Nobody has left since the targets were selected, whatever another broker said.
		f.epoch = now.Epoch
		clear(f.gone)
	} else if now.Epoch != f.epoch || batches != f.batches {
		if err := f.noteAbsent(ctx, f.replies.waiting()); err != nil {
			return err
		}
		f.epoch, f.batches = now.Epoch, batches
	}
	for identity, since := range f.gone {
		if time.Since(since) > grace {
			f.replies.settle(identity, protocol.Silent, "disconnected before it gave a result"+mayHaveRun)
			delete(f.gone, identity)
		}
	}
	return nil
}

func (f *follower) noteAbsent(ctx context.Context, waiting []protocol.Target) error {
	if len(waiting) == 0 {
		return nil
	}
	names := make([]string, len(waiting))
	for i, t := range waiting {
		names[i] = t.Identity
	}
	now, err := bus.Ask(ctx, f.conn, protocol.OpPresence, protocol.PresenceQuery{Names: names})
	if err != nil {
		return err
	}
	slices.Sort(now.Awaited)
	for _, t := range waiting {
		_, awaited := slices.BinarySearch(now.Awaited, t.Identity)
		if awaited || slices.Contains(now.Instances[t.Identity], t.Instance) {
			delete(f.gone, t.Identity)
		} else if f.gone[t.Identity].IsZero() {
			f.gone[t.Identity] = time.Now()
		}
	}
	return nil
}
