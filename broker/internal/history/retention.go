package history

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

func (h *History) expired(class Class, started protocol.Millis) bool {
	maxAge := h.limits.ReadOnlyMaxAge
	if class.isChanging() {
		maxAge = h.limits.MaxAge
	}
	return time.Since(started.Time()) > maxAge
}

// Trim drops the blocks whose entries are all too old, and then makes the rest fit; see planCuts. A block
// with an open entry stays, and does not count. Trim returns how many entries it dropped for room.
func (v *View) Trim(ctx context.Context) (forRoom int, err error) {
	h := v.history
	var kept []*summary
	for _, s := range v.summaries {
		if len(s.Open) > 0 {
			continue
		}
		if !h.expired(s.Class, s.Latest) {
			kept = append(kept, s)
		} else if err := h.drop(ctx, s); err != nil && !errors.Is(err, store.ErrConflict) {
			return 0, err
		}
	}
	var failure error
	for s, owners := range planCuts(kept, h.limits.MaxSize) {
		// A full disk fails a rewrite, and dropping the other blocks then makes room.
		removed, err := v.cut(ctx, s, owners)
		if err == nil {
			forRoom += removed
		} else if !errors.Is(err, store.ErrConflict) {
			failure = err
		}
	}
	return forRoom, errors.Join(failure, v.dropStrays(ctx))
}

// sweepInterval is long because listing the versions is slow, and because a write must end within it.
const sweepInterval = time.Hour

// dropStrays deletes the versions that no summary names. A broker leaves one if it is killed, or
// loses the store, in the middle of a write or a drop. Another broker may be about to name a new
// version, so one goes only at the second sweep that finds it. That does not compare brokers' clocks.
func (v *View) dropStrays(ctx context.Context) error {
	h := v.history
	h.mu.Lock()
	due, before := time.Since(h.sweptAt) >= sweepInterval, h.unnamed
	h.mu.Unlock()
	if !due {
		return nil
	}
	keys, err := h.bucket.Keys(ctx, "*.*.block")
	if err != nil {
		return err
	}
	named, unnamed := make(map[string]bool, len(v.summaries)), map[string]bool{}
	for _, s := range v.summaries {
		named[s.key()] = true
	}
	for _, key := range keys {
		if named[key] {
			continue
		}
		unnamed[key] = true
		if before[key] {
			err = errors.Join(err, h.dropIfStray(ctx, key))
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sweptAt, h.unnamed = time.Now(), unnamed
	return err
}

// dropIfStray deletes a version, unless its summary names it by now.
func (h *History) dropIfStray(ctx context.Context, key string) error {
	name, _, _ := strings.Cut(key, ".")
	latest, err := h.latest(ctx, name)
	if errors.Is(err, store.ErrNotFound) || err == nil && latest.key() != key {
		return h.bucket.Purge(ctx, strings.TrimSuffix(key, ".block"))
	}
	return err
}

// cut removes some owners' entries from a block, and returns their number.
func (v *View) cut(ctx context.Context, s *summary, owners []string) (int, error) {
	if len(owners) >= len(s.Shares) {
		return len(s.Rows), v.history.drop(ctx, s)
	}
	b, err := v.read(ctx, s)
	if err != nil {
		return 0, err
	}
	d := &draft{old: s, name: s.name, class: s.Class}
	for _, e := range b.Entries {
		if slices.Contains(owners, e.Owner) {
			d.remove = append(d.remove, e)
		}
	}
	return len(d.remove), v.write(ctx, d)
}

// drop deletes a block. It returns [store.ErrConflict] if another broker has changed or dropped it.
func (h *History) drop(ctx context.Context, s *summary) error {
	// The versions are listed first, because a new block may take the name as soon as it is free.
	versions, err := h.bucket.Keys(ctx, s.name+".*.block")
	if err != nil {
		return err
	}
	if err := h.bucket.DeleteAt(ctx, s.name+".summary", s.revision); err != nil {
		return err
	}
	for _, key := range versions {
		err = errors.Join(err, h.bucket.Purge(ctx, strings.TrimSuffix(key, ".block")))
	}
	return err
}

// A Weight is what the history knows of a job's record, or of those of a run and its jobs.
type Weight struct {
	Class Class
	Size  int64
	// Silent is true if a target may still send its result.
	Silent bool
}

// Weights returns a function that looks up the jobs and runs that started at or after a time.
func (v *View) Weights(since protocol.Millis) func(id string, started protocol.Millis) (Weight, bool) {
	weights := map[rowKey]Weight{}
	for _, s := range v.summaries {
		for _, r := range s.Rows {
			if r.Started >= since {
				weights[r.key()] = Weight{Class: s.Class, Size: int64(r.KiB) << 10, Silent: r.Silent}
			}
		}
	}
	return func(id string, started protocol.Millis) (Weight, bool) {
		w, ok := weights[rowKey{shortID(id), started}]
		return w, ok
	}
}
