package locks

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"example.org/muster/broker/internal/store"
)

// An editFunc edits a record, and reports whether it changed anything. It runs again if
// another write comes first. If it returns an error, it must have changed nothing.
type editFunc func(*record) (changed bool, err error)

// A recordWriter applies all the edits that wait for one record in a single write. Each
// write is synced to disk, and every target of a call asks for one at the same moment.
type recordWriter struct {
	records *store.Bucket[record]

	mu sync.Mutex
	// waiting has an entry, which may be empty, for each key that is being written.
	waiting map[string][]*update
}

type update struct {
	edit editFunc
	done chan error
}

// apply returns once the edit is stored. If ctx ends first, it may still be stored.
func (w *recordWriter) apply(ctx context.Context, key string, edit editFunc) error {
	u := &update{edit: edit, done: make(chan error, 1)}
	w.mu.Lock()
	queue, writing := w.waiting[key]
	w.waiting[key] = append(queue, u)
	w.mu.Unlock()
	if !writing {
		go w.drain(context.WithoutCancel(ctx), key)
	}
	select {
	case err := <-u.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// drain writes a key until no update waits for it.
func (w *recordWriter) drain(ctx context.Context, key string) {
	for {
		w.mu.Lock()
		batch := w.waiting[key]
		if len(batch) == 0 {
			delete(w.waiting, key)
			w.mu.Unlock()
			return
		}
		w.waiting[key] = nil
		w.mu.Unlock()
		w.write(ctx, key, batch)
	}
}

func (w *recordWriter) write(ctx context.Context, key string, batch []*update) {
	errUnchanged := errors.New("unchanged")
	refusals := make([]error, len(batch))
	err := w.records.Modify(ctx, key, func(r *record, _ bool) error {
		result := errUnchanged
		for i, u := range batch {
			var changed bool
			changed, refusals[i] = u.edit(r)
			if changed {
				result = nil
			}
		}
		r.dropExpired()
		return result
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	for i, u := range batch {
		u.done <- cmp.Or(err, refusals[i])
	}
}
