package events

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// pageSize is about the most bytes of events that one question reads.
const pageSize = 256 << 10

type storedBatch = store.Entry[[]json.RawMessage]

// Read answers [protocol.OpEvents].
func (l *Log) Read(ctx context.Context, from protocol.Peer, q protocol.EventsQuery) (protocol.EventsPage, error) {
	if q.From == "" {
		latest, err := l.latest(ctx)
		return protocol.EventsPage{Next: latest}, err
	}
	key, count, err := q.From.Split()
	if err != nil {
		return protocol.EventsPage{}, err
	}
	if q.From == protocol.Oldest {
		first, err := l.firstAfter(ctx, "")
		return protocol.EventsPage{Next: first, More: true}, err
	}
	page, err := l.readFrom(ctx, from.Name, key, count)
	if !errors.Is(err, store.ErrNotFound) {
		return page, err
	}
	missing := gap("the position " + string(q.From) + " is not among the events that the broker still keeps")
	missing.Position, err = l.firstAfter(ctx, key)
	return protocol.EventsPage{Events: []protocol.Event{missing}, Next: missing.Position, More: true}, err
}

// readFrom fails with store.ErrNotFound if the batch with that key is gone.
func (l *Log) readFrom(ctx context.Context, caller, key string, count int) (protocol.EventsPage, error) {
	var page protocol.EventsPage
	first, err := l.batches.GetFixed(ctx, key)
	if err != nil {
		return page, err
	}
	size := l.addBatch(&page, caller, first, count)
	for b, err := range l.batches.Scan(ctx, ">", first.Revision) {
		if err != nil {
			return page, err
		}
		size += l.addBatch(&page, caller, b, 0)
		if size >= pageSize {
			page.More = true
			break
		}
	}
	// Batches are dropped oldest first. So if the first is still there, the scan has missed none.
	_, err = l.batches.Get(ctx, key)
	return page, err
}

// addBatch adds those of a batch's events that the caller may see, after skipping some. It
// returns the bytes that it has read.
func (l *Log) addBatch(page *protocol.EventsPage, caller string, b storedBatch, skip int) int {
	skip = min(skip, len(b.Value))
	readsAll := l.MayReadAll(caller)
	for i, encoded := range b.Value[skip:] {
		var e protocol.Event
		if json.Unmarshal(encoded, &e) != nil {
			e = gap("a stored event cannot be read")
		}
		if readsAll || e.Job == nil || e.Job.Owner == caller {
			e.Position = protocol.PositionIn(b.Key, skip+i+1)
			page.Events = append(page.Events, e)
		}
	}
	page.Next = protocol.PositionIn(b.Key, len(b.Value))
	return sizeOf(b.Value[skip:])
}

// latest returns the position after every stored event.
func (l *Log) latest(ctx context.Context) (protocol.Position, error) {
	last, err := l.batches.Last(ctx)
	if errors.Is(err, store.ErrNotFound) {
		// A position needs a batch to name, so an empty log gets an empty one.
		last.Key = protocol.NewBatchKey(protocol.At(time.Now()))
		_, err = l.batches.Create(ctx, last.Key, []json.RawMessage{})
	}
	return protocol.PositionIn(last.Key, len(last.Value)), err
}

// firstAfter returns the start of the first batch that was made after the one with a key. That need
// not be the oldest, if the store was restored from a backup that lacks the key.
func (l *Log) firstAfter(ctx context.Context, key string) (protocol.Position, error) {
	latest, err := l.latest(ctx)
	if err != nil {
		return "", err
	}
	for b, err := range l.batches.Scan(ctx, ">", 0) {
		if err != nil || b.Key > key {
			return protocol.PositionIn(b.Key, 0), err
		}
	}
	return latest, nil
}
