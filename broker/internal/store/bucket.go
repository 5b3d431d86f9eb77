package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Bucket maps keys to values of one type, which are stored as JSON, or as
// they are if they are []byte. It is safe for concurrent use.
//
// A key is printable ASCII without spaces, * or >, in parts between dots: pass
// a name through protocol.Token. In a pattern, * stands for one part and a last
// > for the rest.
type Bucket[T any] struct{ stream *stream }

// An Entry is a key's value.
type Entry[T any] struct {
	Key   string
	Value T
	// Revision grows with each write to the bucket.
	Revision uint64
	Written  time.Time
	// Deleted is set only by Watch and Changes.
	Deleted bool
}

// Declare adds a bucket to a store that is not yet open.
func Declare[T any](s *Store, spec Spec) *Bucket[T] {
	st := &stream{spec, s}
	s.streams = append(s.streams, st)
	return &Bucket[T]{st}
}

func (b *Bucket[T]) encode(value T) ([]byte, error) {
	if err := b.stream.store.Check(); err != nil {
		return nil, err
	}
	if raw, ok := any(value).([]byte); ok {
		return raw, nil
	}
	return json.Marshal(value)
}

func (b *Bucket[T]) decode(raw Entry[[]byte]) (Entry[T], error) {
	e := Entry[T]{Key: raw.Key, Revision: raw.Revision, Written: raw.Written, Deleted: raw.Deleted}
	if into, ok := any(&e.Value).(*[]byte); ok {
		*into = raw.Value
	} else if !raw.Deleted {
		if err := json.Unmarshal(raw.Value, &e.Value); err != nil {
			return e, fmt.Errorf("reading %s of the stored %s: %w", raw.Key, b.stream.Name, err)
		}
	}
	return e, nil
}

// Get returns a key's entry, or ErrNotFound.
func (b *Bucket[T]) Get(ctx context.Context, key string) (Entry[T], error) {
	return b.get(ctx, key, false)
}

// GetFixed is a faster Get for a key whose value never changes. It may read from
// any replica.
func (b *Bucket[T]) GetFixed(ctx context.Context, key string) (Entry[T], error) {
	return b.get(ctx, key, true)
}

func (b *Bucket[T]) get(ctx context.Context, key string, allowStale bool) (Entry[T], error) {
	if err := b.stream.store.Check(); err != nil {
		return Entry[T]{}, err
	}
	raw, err := b.stream.get(ctx, key, allowStale)
	if err != nil {
		return Entry[T]{}, err
	}
	return b.decode(raw)
}

// Last returns the entry that was written last, or ErrNotFound if that was a deletion or there is none.
func (b *Bucket[T]) Last(ctx context.Context) (Entry[T], error) {
	if err := b.stream.store.Check(); err != nil {
		return Entry[T]{}, err
	}
	m, err := b.stream.last(ctx, b.stream.subject("key", ">"), false)
	if err != nil {
		return Entry[T]{}, err
	}
	return b.Get(ctx, strings.TrimPrefix(m.subject, b.stream.subject("key", "")))
}

// Put writes a value, and returns its revision.
func (b *Bucket[T]) Put(ctx context.Context, key string, value T) (uint64, error) {
	data, err := b.encode(value)
	if err != nil {
		return 0, err
	}
	done, err := b.stream.admit(len(data))
	if err != nil {
		return 0, err
	}
	defer done()
	return b.stream.put(ctx, key, data, nil)
}

// Create is Put for a key without a value. Otherwise it returns ErrConflict.
func (b *Bucket[T]) Create(ctx context.Context, key string, value T) (uint64, error) {
	return b.Update(ctx, key, value, 0)
}

// Update is Put for a key that is still at a revision, where 0 means that it
// has no value. Otherwise it returns ErrConflict.
func (b *Bucket[T]) Update(ctx context.Context, key string, value T, revision uint64) (uint64, error) {
	data, err := b.encode(value)
	if err != nil {
		return 0, err
	}
	done, err := b.stream.admit(len(data))
	if err != nil {
		return 0, err
	}
	defer done()
	if revision == 0 {
		return b.stream.add(ctx, key, data)
	}
	return b.stream.put(ctx, key, data, &revision)
}

// Modify lets change edit a key's value, and writes the result. change gets the
// zero value if the key has none, and runs again if another write comes first. If
// change returns an error, nothing is written and Modify returns that error.
func (b *Bucket[T]) Modify(ctx context.Context, key string, change func(value *T, exists bool) error) error {
	for {
		e, err := b.Get(ctx, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if err := change(&e.Value, err == nil); err != nil {
			return err
		}
		if _, err := b.Update(ctx, key, e.Value, e.Revision); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// Delete removes a key's value, if it has one.
func (b *Bucket[T]) Delete(ctx context.Context, key string) error {
	if err := b.stream.store.Check(); err != nil {
		return err
	}
	return b.stream.remove(ctx, key, nil)
}

// DeleteAt is Delete for a key that is still at a revision. Otherwise it
// returns ErrConflict.
func (b *Bucket[T]) DeleteAt(ctx context.Context, key string, revision uint64) error {
	if err := b.stream.store.Check(); err != nil {
		return err
	}
	return b.stream.remove(ctx, key, &revision)
}

// Scan yields the entries that match a pattern and were written after a
// revision, in the order of their writing. An error comes last. A key that is
// written meanwhile may come twice.
func (b *Bucket[T]) Scan(ctx context.Context, pattern string, after uint64) iter.Seq2[Entry[T], error] {
	return func(yield func(Entry[T], error) bool) {
		if err := b.scan(ctx, pattern, after, func(e Entry[T]) bool { return e.Deleted || yield(e, nil) }); err != nil {
			yield(Entry[T]{}, err)
		}
	}
}

// Changes is like Scan, but also yields deletions.
func (b *Bucket[T]) Changes(ctx context.Context, pattern string, after uint64) iter.Seq2[Entry[T], error] {
	return func(yield func(Entry[T], error) bool) {
		if err := b.scan(ctx, pattern, after, func(e Entry[T]) bool { return yield(e, nil) }); err != nil {
			yield(Entry[T]{}, err)
		}
	}
}

func (b *Bucket[T]) scan(ctx context.Context, pattern string, after uint64, visit func(Entry[T]) bool) error {
	if err := b.stream.store.Check(); err != nil {
		return err
	}
	var unreadable error
	err := b.stream.scan(ctx, pattern, after, func(raw Entry[[]byte]) bool {
		var e Entry[T]
		e, unreadable = b.decode(raw)
		return unreadable == nil && visit(e)
	})
	return errors.Join(err, unreadable)
}

// List returns the present entries that match a pattern, by key.
func (b *Bucket[T]) List(ctx context.Context, pattern string) (map[string]Entry[T], error) {
	entries := map[string]Entry[T]{}
	err := b.scan(ctx, pattern, 0, func(e Entry[T]) bool {
		entries[e.Key] = e
		if e.Deleted {
			delete(entries, e.Key)
		}
		return true
	})
	return entries, err
}

// Keys returns the keys that match a pattern, in no order, without reading
// their values. Keys that Delete removed may be among them.
func (b *Bucket[T]) Keys(ctx context.Context, pattern string) ([]string, error) {
	if err := b.stream.store.Check(); err != nil {
		return nil, err
	}
	state, err := b.stream.state(ctx, jetstream.WithSubjectFilter(b.stream.subject("key", pattern)))
	keys := make([]string, 0, len(state.Subjects))
	for subject := range state.Subjects {
		keys = append(keys, strings.TrimPrefix(subject, b.stream.subject("key", "")))
	}
	return keys, err
}

// Size returns the bytes that the bucket takes on each replica.
func (b *Bucket[T]) Size(ctx context.Context) (int64, error) {
	if err := b.stream.store.Check(); err != nil {
		return 0, err
	}
	state, err := b.stream.state(ctx)
	return int64(state.Bytes), err
}

// Revision returns the revision of the bucket's latest write.
func (b *Bucket[T]) Revision(ctx context.Context) (uint64, error) {
	if err := b.stream.store.Check(); err != nil {
		return 0, err
	}
	state, err := b.stream.state(ctx)
	return state.LastSeq, err
}

// HasParts reports whether some value is so large that it was written in parts, before its key.
func (b *Bucket[T]) HasParts(ctx context.Context) (bool, error) {
	_, err := b.stream.last(ctx, b.stream.subject("part", ">"), true)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return true, err
}

// Purge drops every key that starts with prefix and a dot. Watchers are not told.
func (b *Bucket[T]) Purge(ctx context.Context, prefix string) error {
	if err := errors.Join(b.stream.store.Check(), checkKey(prefix)); err != nil {
		return err
	}
	return b.stream.purge(ctx, b.stream.subject("*", prefix+".>"), 0)
}

// PurgeThrough drops all that was written up to a revision. Watchers are not told.
func (b *Bucket[T]) PurgeThrough(ctx context.Context, revision uint64) error {
	if err := b.stream.store.Check(); err != nil {
		return err
	}
	return b.stream.purge(ctx, "", revision+1)
}

// Watch calls changed with each entry that matches a pattern, and then with each
// later write and deletion, in order, until ctx ends. It may skip a value that was
// quickly replaced, and it retries while the store is unavailable. After each scan
// it calls onScan, unless that is nil, with the scan's error. A nil error means
// that the watcher has caught up.
func (b *Bucket[T]) Watch(ctx context.Context, pattern string, changed func(Entry[T]), onScan func(error)) {
	const (
		afterFailure = 250 * time.Millisecond
		afterSuccess = 5 * time.Second // A change notification can be lost.
	)
	changedSignal := make(chan struct{}, 1)
	sub, err := b.stream.store.nc.Subscribe(b.stream.changes(), func(*nats.Msg) {
		select {
		case changedSignal <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return // The connection is closed, so the broker is stopping.
	}
	defer func() { _ = sub.Unsubscribe() }() // Likewise.
	for after := uint64(0); ; {
		err := b.scan(ctx, pattern, after, func(e Entry[T]) bool {
			after = e.Revision
			changed(e)
			return true
		})
		if onScan != nil && ctx.Err() == nil {
			onScan(err)
		}
		var again <-chan time.Time
		if err != nil {
			again = time.After(afterFailure)
		} else if b.stream.store.Clustered() {
			again = time.After(afterSuccess)
		}
		select {
		case <-ctx.Done():
			return
		case <-changedSignal:
		case <-again:
		}
	}
}
