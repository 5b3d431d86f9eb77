package caller

import (
	"context"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
)

const (
	// returnStall is how long the client waits for awaited nodes while none comes back. It
	// is longer than a broker's own wait, so it matters only if the broker is at fault.
	returnStall = 15 * time.Second
	// maxReturnWait bounds the whole wait, whatever progress a broker reports.
	maxReturnWait = 10 * time.Minute
	// returnPoll is the time between two readings of the broker's count of returned nodes.
	returnPoll = 100 * time.Millisecond
)

// A returnWait decides how long to wait for nodes that a broker expects back. Its zero
// value is a wait that has not started.
type returnWait struct {
	started, progressed time.Time
	returned            uint64
}

// continues takes the broker's count of returned nodes, and reports whether to wait on.
func (w *returnWait) continues(returned uint64) bool {
	now := time.Now()
	if w.started.IsZero() {
		w.started, w.progressed = now, now
	}
	if returned != w.returned {
		w.returned, w.progressed = returned, now
	}
	return now.Sub(w.progressed) < returnStall && now.Sub(w.started) < maxReturnWait
}

// awaitReturns waits while nodes keep coming back, until as many have as an answer awaited. A
// count costs the busy broker far less than another list. Only that list says who is back, so
// errors merely end the wait.
func (s *session) awaitReturns(ctx context.Context, found protocol.RosterAnswer, wait *returnWait) {
	enough := found.Returned
	for _, e := range found.Nodes {
		if e.Awaited {
			enough++
		}
	}
	for last := found.Returned; ; {
		now, err := Ask(ctx, s.Caller, protocol.OpPresence, protocol.PresenceQuery{})
		if err != nil || now.Returned <= last || now.Returned >= enough {
			return
		}
		last = now.Returned
		if !wait.continues(last) || !retry.Sleep(ctx, returnPoll) {
			return
		}
	}
}
