// Package retry spaces out repeated attempts.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A Backoff gives pauses that double after each failed attempt. Each pause is
// cut by a random amount of up to half, so that a fleet does not retry in step.
// It is not safe for concurrent use.
type Backoff struct{ series backoff.ExponentialBackOff }

// NewBackoff returns a Backoff whose first pause is at most first, and whose
// pauses are never above longest.
func NewBackoff(first, longest time.Duration) *Backoff {
	// The library spreads a pause to both sides. Three quarters of a length,
	// give or take a third, runs from half of that length to all of it.
	return &Backoff{backoff.ExponentialBackOff{
		InitialInterval:     min(first, longest) / 4 * 3,
		MaxInterval:         longest / 4 * 3,
		RandomizationFactor: 1.0 / 3,
		Multiplier:          2,
	}}
}

// Next returns the pause to make before the next attempt.
func (b *Backoff) Next() time.Duration { return b.series.NextBackOff() }

// Wait makes the next pause, and reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Reset starts again from the first pause, as after a success.
func (b *Backoff) Reset() { b.series.Reset() }

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
