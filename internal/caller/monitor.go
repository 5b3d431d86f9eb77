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
	// pollTimeout is how long the broker has for each of the monitor's questions. It does
	// not run out while an answer waits behind replies that are arriving.
	pollTimeout = 5 * time.Second
	// nodeGrace is how long a target that disconnected has to return with its result, or to
	// report that it was interrupted. It is longer than a node's wait between attempts.
	nodeGrace = 5 * time.Second
	// brokerGrace is how long the client waits for any broker before it gives
	// up on the results.
	brokerGrace = 20 * time.Second
)

// A monitor polls the broker during a call, for what no reply can report: targets that
// disconnect or reconnect, the loss of the broker, and the job's cancellation. It sends
// requests again that may have been lost, and it decides when a target is silent.
type monitor struct {
	*exchange
	conn *bus.Conn
	// lastAnswer is when a poll last succeeded, and lastConnected when the client last
	// had a connection.
	lastAnswer, lastConnected time.Time
	renewed                   time.Time // Only syncRecord uses it.

	epoch   string
	changes int
	named   int // How many targets the last poll asked about.
	// gone holds when each disconnected target was first missed, and awaited holds those
	// that the broker expects back.
	gone    map[string]time.Time
	awaited map[string]bool
	// returning is true while the awaited targets are exempt from their timeouts.
	returning  bool
	returnWait returnWait
	// consulted holds the overdue targets that have been looked for in the job's record.
	consulted map[string]bool
}

// startMonitor must be called before the first request is sent.
func (x *exchange) startMonitor() {
	now := time.Now()
	m := &monitor{
		exchange: x, lastAnswer: now, lastConnected: now, renewed: now, epoch: x.order.Epoch,
		gone: map[string]time.Time{}, awaited: map[string]bool{}, consulted: map[string]bool{},
	}
	m.conn, _ = x.link.Current() // Without one, the next counts as a reconnection.
	x.workers.Go(m.run)
	// The record has a goroutine of its own, because a poll can wait long behind replies.
	x.workers.Go(func() {
		for retry.Sleep(x.ctx, pollInterval) {
			if x.record.stored() {
				m.syncRecord(x.ctx)
			}
		}
	})
}

// pauseAfter returns the time until the next poll, after one that named some targets. In a large
// fleet some node is always coming or going, so every poll names all that are waited for. At a fixed
// interval, that work would grow with the square of the fleet.
func pauseAfter(named int) time.Duration {
	const perTarget, longest = 50 * time.Microsecond, 2 * time.Second
	return min(max(pollInterval, time.Duration(named)*perTarget), longest)
}

func (m *monitor) run() {
	for retry.Sleep(m.ctx, pauseAfter(m.named)) {
		m.named = 0
		conn, err := m.link.Current()
		if err == nil {
			err = m.poll(conn)
			m.lastConnected = time.Now()
		}
		now := time.Now()
		switch {
		case err == nil:
			m.lastAnswer = now
		case now.Sub(m.lastConnected) > brokerGrace:
			for _, t := range m.replies.waiting() {
				// A target that is rebooting may be the broker's own host.
				if !m.replies.isRestarting(t.Identity, now) {
					m.replies.setFallback(t.Identity, protocol.Silent, "lost the connection to the broker"+mayHaveRun)
				}
			}
		case now.Sub(m.lastAnswer) > brokerGrace:
			m.replies.expire(m.replies.overdue(now), now)
		}
	}
}

func (m *monitor) poll(conn *bus.Conn) (err error) {
	started, unconfirmed := time.Now(), m.replies.countUnconfirmed()
	var reconnected []string
	if m.isBroker {
		reconnected, err = m.checkPresence(conn)
	} else if unconfirmed > 0 {
		err = conn.CatchUp(m.ctx, pollTimeout)
	}
	if err != nil {
		return err
	}
	m.replies.confirm(unconfirmed)

	if conn != m.conn {
		// Any request may have been lost, and so may any reply.
		m.conn = conn
		reconnected = m.fetchMissed(conn, identitiesOf(m.replies.waiting()))
	}
	incomplete := m.fetchMissed(conn, m.replies.takeIncomplete())
	if err := m.resend(conn, slices.Concat(reconnected, incomplete)); err != nil {
		return err
	}
	return m.giveUp(conn, started)
}

// giveUp reports as silent the targets that were overdue, or had been gone for too long,
// when the poll started. First it receives all that the broker holds for this client, and
// looks in the job's record. A target that announced a restart may be gone until it is overdue.
func (m *monitor) giveUp(conn *bus.Conn, at time.Time) error {
	var gone []string
	for identity, since := range m.gone {
		if at.Sub(since) > nodeGrace && !m.replies.isLeaving(identity) {
			gone = append(gone, identity)
		}
	}
	if len(gone) == 0 && len(m.overdue(at)) == 0 {
		return nil
	}
	if err := conn.CatchUp(m.ctx, pollTimeout); err != nil {
		return err
	}
	gone = slices.DeleteFunc(gone, func(identity string) bool { return m.replies.mayHaveNews(identity, at) })
	overdue, lookFor := m.overdue(at), slices.Clone(gone)
	for _, identity := range overdue {
		if !m.consulted[identity] {
			m.consulted[identity] = true
			lookFor = append(lookFor, identity)
		}
	}
	m.fetchMissed(conn, lookFor)
	if err := context.Cause(conn.Context()); err != nil {
		return err
	}
	for _, identity := range gone {
		m.replies.setFallback(identity, protocol.Silent, "disconnected before it gave a result"+mayHaveRun)
		delete(m.gone, identity)
	}
	m.replies.expire(overdue, at)
	return nil
}

// overdue leaves out the targets that belong to a fleet that is still returning.
func (m *monitor) overdue(at time.Time) []string {
	exempt := func(identity string) bool { return m.returning && m.awaited[identity] }
	return slices.DeleteFunc(m.replies.overdue(at), exempt)
}

// syncRecord keeps the job's record open, and checks for a cancellation. It ignores
// errors, because the call does not depend on the store.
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
}

// checkPresence notes which targets are away, and returns those that have reconnected
// since the last poll.
func (m *monitor) checkPresence(conn *bus.Conn) (reconnected []string, err error) {
	now, err := bus.AskWithin(m.ctx, conn, pollTimeout, protocol.OpPresence, protocol.PresenceQuery{})
	if err != nil {
		return nil, err
	}
	if changes := m.replies.changeCount(); now.Epoch == m.order.Epoch {
		// No node has left since the targets were selected. This overrides what another broker
		// reported.
		m.epoch = now.Epoch
		clear(m.gone)
		clear(m.awaited)
	} else if now.Epoch != m.epoch || changes != m.changes {
		reconnected, err = m.checkTargets(conn, m.replies.waiting())
		if err != nil {
			return nil, err
		}
		m.epoch, m.changes = now.Epoch, changes
	}
	if len(m.awaited) == 0 {
		m.returnWait = returnWait{}
	}
	m.returning = len(m.awaited) > 0 && m.returnWait.continues(now.Returned)
	return reconnected, nil
}

func (m *monitor) checkTargets(conn *bus.Conn, waiting []protocol.Target) (reconnected []string, err error) {
	if len(waiting) == 0 {
		clear(m.awaited)
		return nil, nil
	}
	m.named = len(waiting)
	query := protocol.PresenceQuery{Names: identitiesOf(waiting), Since: m.epoch}
	now, err := bus.AskWithin(m.ctx, conn, pollTimeout, protocol.OpPresence, query)
	if err != nil {
		return nil, err
	}
	slices.Sort(now.Awaited)
	slices.Sort(now.Reconnected)
	wasAwaited := m.awaited
	m.awaited = map[string]bool{}
	for _, t := range waiting {
		_, awaited := slices.BinarySearch(now.Awaited, t.Identity)
		_, listed := slices.BinarySearch(now.Reconnected, t.Identity)
		_, wasGone := m.gone[t.Identity]
		switch {
		case slices.Contains(now.Instances[t.Identity], t.Instance):
			if listed || wasGone || wasAwaited[t.Identity] {
				reconnected = append(reconnected, t.Identity)
			}
			delete(m.gone, t.Identity)
		case awaited:
			m.awaited[t.Identity] = true
			delete(m.gone, t.Identity)
		case !wasGone:
			m.gone[t.Identity] = time.Now()
		}
	}
	return reconnected, nil
}
