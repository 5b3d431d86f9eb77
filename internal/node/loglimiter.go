package node

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A logLimiter limits the rate of log entries, and counts those that it leaves out.
// The zero value is ready to use.
type logLimiter struct {
	mu      sync.Mutex
	limit   *rate.Limiter
	omitted int
}

const (
	logBurst         = 1000
	logInterval      = 10 * time.Second
	maxLimitedReason = 1024
)

// allow reports whether another entry may be written. If so, it also returns how many
// were left out since the last one.
func (l *logLimiter) allow(now time.Time) (omitted int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limit == nil {
		l.limit = rate.NewLimiter(rate.Every(logInterval), logBurst)
	}
	if !l.limit.AllowN(now, 1) {
		l.omitted++
		return 0, false
	}
	omitted, l.omitted = l.omitted, 0
	return omitted, true
}
