// Package inflight keeps several parts of a transfer in transit, so that a distant link is
// used in full. It keeps few on a narrow link, where other messages would wait behind them.
package inflight

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// growth is the most by which one round trip multiplies a window's size.
	growth = 4
	// alwaysAdmitted is how many transfers can each have a part in transit, however narrow the link.
	alwaysAdmitted = 2
	// staleAfter is how many of its delays a window may be idle and keep its size.
	staleAfter = 5
)

// A Window limits the parts that are in transit on one link, to as many as the link delivers
// within a delay. It starts at one part. It is safe for concurrent use.
type Window struct {
	most  int
	delay time.Duration

	mu              sync.Mutex
	size, inTransit int
	delivered       int
	lastEnd         time.Time
	waiting         []chan struct{} // The oldest is first. Closing one admits its part.
}

// NewWindow returns a window that grows to most parts, which must be at least two.
func NewWindow(most int, delay time.Duration) *Window {
	return &Window{most: most, delay: delay, size: 1}
}

// Do runs a task that is a whole transfer, once the window has room for it.
func Do[T any](ctx context.Context, w *Window, task Task[T]) (value T, err error) {
	if err := w.admit(ctx); err != nil {
		return value, err
	}
	defer w.leave()
	return task(ctx)
}

// A sample records the state of a window when a part set out.
type sample struct {
	started   time.Time
	delivered int
}

// admit waits for room for a part that a transfer needs next.
func (w *Window) admit(ctx context.Context) error {
	admitted := make(chan struct{})
	w.mu.Lock()
	if w.inTransit == 0 && time.Since(w.lastEnd) > staleAfter*w.delay {
		w.size = 1
	}
	w.waiting = append(w.waiting, admitted)
	w.admitWaiting()
	w.mu.Unlock()
	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
	}

	w.mu.Lock()
	i := slices.Index(w.waiting, admitted)
	if i >= 0 {
		w.waiting = slices.Delete(w.waiting, i, i+1)
	}
	w.mu.Unlock()
	if i < 0 {
		w.leave()
	}
	return ctx.Err()
}

// leave frees the room of a part that says nothing about the link.
func (w *Window) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inTransit--
	w.admitWaiting()
}

func (w *Window) admitWaiting() {
	for len(w.waiting) > 0 && w.inTransit < max(w.size, alwaysAdmitted) {
		close(w.waiting[0])
		w.waiting = w.waiting[1:]
		w.inTransit++
	}
}

// admitAhead makes room for a part that a transfer needs only later, if there is any. held is how
// many parts the transfer has started and not yet used.
func (w *Window) admitAhead(held int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if max(w.inTransit, held) >= w.size {
		return false
	}
	w.inTransit++
	return true
}

// begin is called when an admitted part sets out.
func (w *Window) begin() sample {
	w.mu.Lock()
	defer w.mu.Unlock()
	return sample{time.Now(), w.delivered}
}

// end frees a part's room, and fits the window to the rate at which parts arrived while this one
// was in transit.
func (w *Window) end(s sample, arrived bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.admitWaiting()
	w.inTransit--
	w.lastEnd = time.Now()
	if !arrived {
		w.size = 1
		return
	}
	w.delivered++
	count, took := w.delivered-s.delivered, max(w.lastEnd.Sub(s.started), 1)
	perDelay := int(min(time.Duration(count)*w.delay/took, time.Duration(w.most)))
	if took <= w.delay {
		w.size = max(w.size, min(perDelay, growth*count))
	} else {
		w.size = max(1, min(w.size, perDelay))
	}
}
