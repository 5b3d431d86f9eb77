package retry

import (
	"context"
	"testing"
	"time"
)

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	b := NewBackoff(time.Second, 5*time.Second)
	for range 200 {
		for _, seconds := range []int{1, 2, 4, 5, 5} {
			if got, most := b.Next(), time.Duration(seconds)*time.Second; got < most/2 || got > most {
				t.Fatalf("got %v, want from %v to %v", got, most/2, most)
			}
		}
		b.Reset()
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if NewBackoff(time.Hour, time.Hour).Wait(ctx) {
		t.Error("the wait ran its course")
	}
}
