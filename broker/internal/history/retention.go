package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func (h *History) expired(class Class, started protocol.Millis) bool {
	maxAge := h.limits.ReadOnlyMaxAge
	if class.isChanging() {
		maxAge = h.limits.MaxAge
	}
	return time.Since(started.Time()) > maxAge
}

// Trim drops the blocks whose entries are all too old, and then the oldest of the lowest classes until
// the rest fit. It keeps a block with an open entry. It returns how many entries it dropped for room.
func (v *View) Trim(ctx context.Context) (forRoom int, err error) {
	h := v.history
	var size int64
	for _, s := range v.summaries {
		size += int64(s.Size + s.ownSize)
	}
	rank := func(s *summary) Class {
		if h.expired(s.Class, s.Latest) {
			return -1
		}
		return s.Class
	}
	order := slices.Clone(v.summaries)
	slices.SortFunc(order, func(a, b *summary) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Latest, b.Latest))
	})
	for _, s := range order {
		expired := rank(s) < 0
		if len(s.Open) > 0 || !expired && size <= h.limits.MaxSize {
			continue
		}
		// The deletion comes second, because it is what tells the other brokers.
		if err := h.bucket.Purge(ctx, s.name); err != nil {
			return forRoom, err
		}
		if err := h.bucket.Delete(ctx, s.name+".summary"); err != nil {
			return forRoom, err
		}
		size -= int64(s.Size + s.ownSize)
		if !expired {
			forRoom += len(s.Rows)
		}
	}
	return forRoom, nil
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
