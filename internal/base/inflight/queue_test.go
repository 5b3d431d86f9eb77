package inflight

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A link delivers one part after another, and then delays each by a round trip.
type link struct {
	perPart, roundTrip time.Duration

	mu              sync.Mutex
	busyUntil       time.Time
	inTransit, peak int
}

func (l *link) carry() {
	l.mu.Lock()
	l.inTransit++
	l.peak = max(l.peak, l.inTransit)
	wait := max(time.Until(l.busyUntil), 0) + l.perPart
	l.busyUntil = time.Now().Add(wait)
	l.mu.Unlock()
	time.Sleep(wait + l.roundTrip)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inTransit--
}

func (l *link) queue(ctx context.Context, w *Window, b Budget, parts int) *Queue[int] {
	produced := 0
	return NewQueue(ctx, w, b, func() Task[int] {
		if produced == parts {
			return nil
		}
		part := produced
		produced++
		return func(context.Context) (int, error) {
			l.carry()
			return part, nil
		}
	})
}

// drain expects the parts from first up to end, in order.
func drain(t *testing.T, q *Queue[int], first, end int) {
	t.Helper()
	for want := first; want < end; want++ {
		if got, err := q.Next(100); got != want || err != nil {
			t.Errorf("part %d: got %d, %v", want, got, err)
			return
		}
	}
}

func TestADistantLinkIsFilledWithinAFewRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Parts that start together reach the link in any order. All 128 pass it in a fraction of
		// a round trip, so no order changes the count: 1, 4, and then 16 at a time.
		l, start := &link{perPart: 100 * time.Microsecond, roundTrip: 100 * time.Millisecond}, time.Now()
		q := l.queue(t.Context(), NewWindow(16, time.Second), NewBudget(16), 128)
		defer q.Close()
		drain(t, q, 0, 128)
		if trips := time.Since(start) / l.roundTrip; trips > 10 || l.peak != 16 {
			t.Errorf("it took %d round trips, with %d parts in transit", trips, l.peak)
		}
		if _, err := q.Next(100); !errors.Is(err, io.EOF) {
			t.Errorf("after the last part: %v", err)
		}
	})
}

func TestANarrowLinkCarriesOnePartOfATransferAndTwoInAll(t *testing.T) {
	for transfers, want := range map[int]int{1: 1, 10: 2} {
		synctest.Test(t, func(t *testing.T) {
			l, w, b := &link{perPart: 42 * time.Second}, NewWindow(16, time.Second), NewBudget(16)
			var all sync.WaitGroup
			for range transfers {
				all.Go(func() { drain(t, l.queue(t.Context(), w, b, 5), 0, 5) })
			}
			all.Wait()
			if l.peak != want {
				t.Errorf("%d transfers had %d parts in transit", transfers, l.peak)
			}
		})
	}
}

func TestTheWindowShrinksWithItsLinkAndAfterAPause(t *testing.T) {
	for _, pause := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			l, w := &link{roundTrip: time.Millisecond}, NewWindow(16, time.Second)
			drain(t, l.queue(t.Context(), w, NewBudget(16), 50), 0, 50)
			l.perPart, l.peak = 2*time.Second, 0
			q, first := l.queue(t.Context(), w, NewBudget(16), 40), 0
			if pause {
				time.Sleep(time.Minute)
			} else {
				first = 20
				drain(t, q, 0, first)
				l.peak = 0
			}
			drain(t, q, first, 40)
			if l.peak != 1 {
				t.Errorf("pause %v: %d parts were in transit", pause, l.peak)
			}
		})
	}
}

func TestAStalledReaderHoldsOnlyTheBudgetAndOnlyUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, w, b := &link{roundTrip: time.Millisecond}, NewWindow(16, time.Second), NewBudget(4)
		ctx, cancel := context.WithCancel(t.Context())
		stalled := l.queue(ctx, w, b, 100)
		drain(t, stalled, 0, 20)
		if held := stalled.Started(); held == 0 || held > cap(b) {
			t.Errorf("it holds %d parts", held)
		}
		drain(t, l.queue(t.Context(), w, b, 20), 0, 20)
		cancel()
		synctest.Wait()
		if len(b) != 0 || w.inTransit != 0 {
			t.Errorf("%d of the budget and %d of the window are still taken", len(b), w.inTransit)
		}
	})
}
