package events

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// A Writer is one start of a broker. It is listed in the store from before its first event until
// after its last. One that is listed and does not run may have lost events, and leaves a gap.
type Writer struct {
	// ID is new at each start, and Name is not.
	ID, Name string
	// Peers returns the ids of the other brokers in reach. It is nil for a standalone broker.
	Peers func() map[string]uint64
	// IsCoordinator reports whether this broker is the one to report the loss of another.
	IsCoordinator func() bool
	// OwesEvents reports whether stopping now would leave the departure of some node unreported.
	OwesEvents func() bool
}

// writersInterval is how often the list of writers is checked.
const writersInterval = 2 * time.Second

// checkWriters lists this broker, and stores a gap for each listed one that has gone.
func (l *Log) checkWriters(ctx context.Context) error {
	listed, err := l.writers.List(ctx, ">")
	if err != nil {
		return err
	}
	w := l.Writer
	var peers map[string]uint64
	if w.Peers != nil {
		peers = w.Peers()
	}
	absent := map[string]bool{}
	for id, other := range listed {
		if _, inReach := peers[id]; inReach || id == w.ID {
			continue
		}
		// A member must be absent twice, because the routes to it are not made all at once.
		absent[id] = true
		isReplaced := w.Peers == nil || other.Value == w.Name
		if !isReplaced && (!l.absent[id] || !w.IsCoordinator()) {
			continue
		}
		why := "the broker " + other.Value + " stopped or was cut off, and may not have stored all of its events"
		if err := l.storeGap(ctx, why); err != nil {
			return err
		}
		if err := l.writers.Delete(ctx, id); err != nil {
			return err
		}
	}
	l.absent = absent
	if _, isListed := listed[w.ID]; isListed {
		return nil
	}
	if len(listed) == 0 && w.Peers != nil {
		if err := l.noteClusterRestart(ctx); err != nil {
			return err
		}
	}
	_, err = l.writers.Put(ctx, w.ID, w.Name)
	return err
}

// noteClusterRestart stores a gap if the log is older than this broker, which is the cluster's only
// writer. No member is left to report the nodes that do not return.
func (l *Log) noteClusterRestart(ctx context.Context) error {
	last, err := l.batches.Last(ctx)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil || last.Written.After(l.started):
		return err
	}
	return l.storeGap(ctx, "all of the cluster's brokers were stopped")
}

// storeGap stores a gap ahead of the queued events.
func (l *Log) storeGap(ctx context.Context, why string) error {
	_, err := l.batches.Create(ctx, protocol.NewBatchKey(protocol.At(time.Now())), []json.RawMessage{encode(gap(why))})
	if err == nil {
		l.Written()
	}
	return err
}

// Close stores the last events of a broker that is stopping, and takes it off the list of writers
// unless it owes others. Run must have returned.
func (l *Log) Close(ctx context.Context) error {
	if err := l.Flush(ctx); err != nil {
		return err
	}
	if !l.Writer.OwesEvents() {
		_ = l.writers.Delete(ctx, l.Writer.ID) // If this fails, the feed gets a needless gap.
	}
	return nil
}
