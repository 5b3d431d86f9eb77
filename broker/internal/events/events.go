// Package events stores the feed of mco watch, so that a watcher can go on from a position.
//
// Each broker writes its own events in batches, in the background. The order of the store's
// writes is the order of the feed. A position names a batch by its key and not by its revision,
// so it holds on every broker, and after a backup is restored.
package events

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/retry"
)

// gatherTime is how long events gather before they are written. A short call ends within it, and so
// does not share the disk with the write of its own events.
const gatherTime = 25 * time.Millisecond

// Options configure a Log.
type Options struct {
	Store  *store.Store
	Queue  *Queue
	Writer Writer
	Log    zerolog.Logger
	// MayReadAll reports whether a caller may see the events of everyone's jobs.
	MayReadAll func(caller string) bool
	// Written is called after each batch has been stored.
	Written func()
	MaxAge  time.Duration
	MaxSize int64
}

// A Log is the stored events. It is safe for concurrent use, except that Flush must not overlap Run.
type Log struct {
	Options
	batches *store.Bucket[[]json.RawMessage]
	writers *store.Bucket[string] // Each writer's name, by its id.
	started time.Time
	absent  map[string]bool // The writers that were out of reach at the last check.
}

// New declares the log's buckets.
func New(opts Options) *Log {
	return &Log{
		Options: opts, started: time.Now(),
		batches: store.Declare[[]json.RawMessage](opts.Store, store.Spec{Name: "events", Format: 1}),
		writers: store.Declare[string](opts.Store, store.Spec{Name: "writers", Format: 1}),
	}
}

// Run stores the queue's events until ctx ends.
func (l *Log) Run(ctx context.Context) {
	const warnAfter = 30 * time.Second
	check := time.NewTicker(writersInterval)
	defer check.Stop()
	isListed := false
	write := func() error {
		if !isListed {
			if err := l.checkWriters(ctx); err != nil {
				return err
			}
			isListed = true
		}
		return l.Flush(ctx)
	}
	for {
		began, warned := time.Now(), false
		for err := write(); err != nil; err = write() {
			if !retry.Sleep(ctx, 250*time.Millisecond) {
				return
			}
			if !warned && time.Since(began) > warnAfter {
				warned = true
				l.Log.Warn().Err(err).Msg("events are kept in memory until they can be stored")
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-check.C:
			_ = l.checkWriters(ctx) // The next check tries again.
		case <-l.Queue.added:
			retry.Sleep(ctx, gatherTime)
		}
	}
}

// Flush stores the events that were queued before it was called.
func (l *Log) Flush(ctx context.Context) error {
	for remaining := l.Queue.length(); remaining > 0; {
		b := l.Queue.next()
		// A conflict means that an earlier try was stored, though it got no answer.
		_, err := l.batches.Create(ctx, b.key, b.events)
		if err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
		l.Queue.done()
		l.Written()
		remaining -= len(b.events)
	}
	return nil
}

// Sweep drops the batches that are too old, or that make the log too large. The newest of those
// stays, so that the position of a watcher who has missed nothing remains valid.
func (l *Log) Sweep(ctx context.Context, now time.Time) error {
	// overhead is about what the store takes for a batch, beside its events.
	const overhead = 128
	size, err := l.batches.Size(ctx)
	if err != nil {
		return err
	}
	var drop, newest uint64
	for e, err := range l.batches.Scan(ctx, ">", 0) {
		if err != nil {
			return err
		}
		if size <= l.MaxSize && now.Sub(e.Written) <= l.MaxAge {
			break
		}
		drop, newest = newest, e.Revision
		size -= int64(overhead + sizeOf(e.Value))
	}
	if drop == 0 {
		return nil
	}
	return l.batches.PurgeThrough(ctx, drop)
}

func sizeOf(events []json.RawMessage) (size int) {
	for _, e := range events {
		size += len(e)
	}
	return size
}
