package console

import (
	"sync"
	"sync/atomic"
	"time"
)

// A costlyAnswer keeps an answer that takes the broker some work, for all pages. However often it is
// outdated, reading it takes at most about a tenth of the time.
type costlyAnswer[T any] struct {
	// again is called when an outdated answer was given, as soon as a new one may be read.
	again func()

	changes atomic.Uint64

	mu          sync.Mutex
	value       T
	readChanges uint64
	// expires is when the answer is outdated without any change, and rests until when it is given although it is.
	expires, rests time.Time
	timer          *time.Timer
}

func (a *costlyAnswer[T]) outdate() { a.changes.Add(1) }

// get returns the kept answer, or that of read. A failure is not kept.
func (a *costlyAnswer[T]) get(read func() (T, error)) (T, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, changes := time.Now(), a.changes.Load()
	if changes == a.readChanges && now.Before(a.expires) {
		return a.value, nil
	}
	if a.timer != nil {
		a.timer.Stop()
	}
	if now.Before(a.rests) {
		a.timer = time.AfterFunc(a.rests.Sub(now), a.again)
		return a.value, nil
	}
	value, err := read()
	if err == nil {
		a.value, a.readChanges = value, changes
		a.expires, a.rests = now.Add(clockTick/2), now.Add(min(10*time.Since(now), clockTick))
	}
	return value, err
}
