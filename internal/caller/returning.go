package caller

import "time"

const (
	// returnStall is how long the client waits for awaited nodes while none comes back. It
	// is longer than a broker's own wait, so it matters only if the broker is at fault.
	returnStall = 15 * time.Second
	// maxReturnWait bounds the whole wait, whatever progress a broker reports.
	maxReturnWait = 10 * time.Minute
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
