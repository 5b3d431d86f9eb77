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
	pollInterval = 250 * time.Millisecond
	// nodeGrace is how long a target that disconnected has to return with its result, or to
	// report that it was interrupted.
	nodeGrace = 3 * time.Second
	// brokerGrace is how long the client waits for any broker before it gives
	// up on the results.
	brokerGrace = 20 * time.Second
)

// A monitor polls the broker during a call, for what no reply can report: targets that
// disconnect, the loss of the broker, and the job's cancellation.
type monitor struct {
	*exchange
	conn        *bus.Conn
	reconnected bool
	lastAnswer  time.Time // When the broker last answered.
	renewed     time.Time
	epoch       string
	batches     int
	gone        map[string]time.Time
	cursor      uint64
}

func (x *exchange) monitor() {
	m := monitor{exchange: x, lastAnswer: time.Now(), renewed: time.Now(), gone: map[string]time.Time{}}
	m.conn, _ = x.link.Current() // Without one, the next counts as a reconnection.
	for retry.Sleep(x.ctx, pollInterval) {
		ctx, cancel := context.WithTimeout(x.ctx, 5*time.Second)
		if m.poll(ctx) == nil {
			m.lastAnswer = time.Now()
		} else if _, err := x.link.Current(); err != nil && time.Since(m.lastAnswer) > brokerGrace {
			for _, t := range x.replies.waiting() {
				x.replies.setFallback(t.Identity, protocol.Silent, "lost the connection to the broker"+mayHaveRun)
			}
		}
		cancel()
	}
}

func (m *monitor) poll(ctx context.Context) error {
	conn, err := m.link.Current()
	if err != nil {
		return err
	}
	if conn != m.conn {
		m.conn, m.reconnected = conn, true
	}
	if m.record.stored() {
		m.syncRecord(ctx)
	}
	return m.checkPresence(ctx)
}

// syncRecord keeps the job's record open, checks for a cancellation, and fetches replies
// that the client missed. It ignores errors, because the call does not depend on the
// store.
func (m *monitor) syncRecord(ctx context.Context) {
	var note protocol.JobNote
	if time.Since(m.renewed) > renewEvery {
		note.Wait = m.record.wait.Milliseconds()
	}
	if note.Wait > 0 || m.order.Batched {
		state, err := m.record.note(ctx, note)
		if err == nil && note.Wait > 0 {
			m.renewed = time.Now()
		}
		if state.CancelledBy != "" {
			m.replies.emit(transport.Event{Stop: cancelled(state)})
		}
	}
	// Replies that were published while this client was away are in the record.
	for m.reconnected {
		page, err := bus.Ask(
			ctx, m.conn, protocol.OpJobReplies, protocol.JobRepliesQuery{ID: m.record.id, Cursor: m.cursor},
		)
		if err != nil || len(page.Frames) == 0 {
			return
		}
		m.cursor = page.Cursor
		for _, data := range page.Frames {
			if frame, err := protocol.DecodeFrame(data); err == nil {
				m.replies.enqueue(frame.From.Identity, data)
			}
		}
	}
}

func (m *monitor) checkPresence(ctx context.Context) error {
	now, err := bus.Ask(ctx, m.conn, protocol.OpPresence, protocol.PresenceQuery{})
	if err != nil {
		return err
	}
	if batches := m.replies.batchCount(); now.Epoch == m.order.Epoch {
		// No node has left since the targets were selected. This overrides what another broker
		// reported.
		m.epoch = now.Epoch
		clear(m.gone)
	} else if now.Epoch != m.epoch || batches != m.batches {
		if err := m.noteAbsent(ctx, m.replies.waiting()); err != nil {
			return err
		}
		m.epoch, m.batches = now.Epoch, batches
	}
	for identity, since := range m.gone {
		if time.Since(since) > nodeGrace {
			m.replies.setFallback(identity, protocol.Silent, "disconnected before it gave a result"+mayHaveRun)
			delete(m.gone, identity)
		}
	}
	return nil
}

func (m *monitor) noteAbsent(ctx context.Context, waiting []protocol.Target) error {
	if len(waiting) == 0 {
		return nil
	}
	names := make([]string, len(waiting))
	for i, t := range waiting {
		names[i] = t.Identity
	}
	now, err := bus.Ask(ctx, m.conn, protocol.OpPresence, protocol.PresenceQuery{Names: names})
	if err != nil {
		return err
	}
	slices.Sort(now.Awaited)
	for _, t := range waiting {
		_, awaited := slices.BinarySearch(now.Awaited, t.Identity)
		if awaited || slices.Contains(now.Instances[t.Identity], t.Instance) {
			delete(m.gone, t.Identity)
		} else if m.gone[t.Identity].IsZero() {
			m.gone[t.Identity] = time.Now()
		}
	}
	return nil
}
