package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// A block takes no more entries once it has reached one of these limits. Small blocks are quick to
// read for one entry, and a short span lets a block be dropped soon after its entries have expired.
const (
	maxBlockEntries = 64
	maxBlockSize    = 1 << 20
	maxBlockSpan    = protocol.Millis(24 * time.Hour / time.Millisecond)
)

// A draft is the next version of a block.
type draft struct {
	old         *summary // Nil for a new block.
	name        string
	class       Class
	count, size int
	first, last protocol.Millis
	put, remove []*Entry
}

func (d *draft) hasRoom(e *Entry) bool {
	span := max(d.last, e.Started) - min(d.first, e.Started)
	return d.class == e.class() && d.count < maxBlockEntries && d.size < maxBlockSize && span <= maxBlockSpan
}

func (d *draft) add(e *Entry) {
	d.put = append(d.put, e)
	d.count++
	d.first, d.last = min(d.first, e.Started), max(d.last, e.Started)
	for _, part := range e.withSteps() {
		d.size += len(part.Request)
	}
}

// Commit stores entries that Classify has prepared, and notes that the history has every change of
// the jobs' log up to a revision. It returns [store.ErrConflict] if another broker has written since
// the view was made. The view is out of date afterwards.
func (v *View) Commit(ctx context.Context, fresh []*Entry, through uint64) error {
	drafts := v.plan(fresh)
	// An entry that moves is added to its new block first, so that a crash cannot lose it.
	slices.SortStableFunc(drafts, func(a, b *draft) int { return int(b.class - a.class) })
	for _, d := range drafts {
		if err := v.write(ctx, d); err != nil {
			return err
		}
	}
	if through == v.Through {
		return nil
	}
	value, _ := json.Marshal(mark{Through: through}) // Numbers always encode.
	_, err := v.history.bucket.Update(ctx, markKey, value, v.markRevision)
	return err
}

// plan gives each entry a block: the one that has it, or else one with room.
func (v *View) plan(fresh []*Entry) (drafts []*draft) {
	const tried = 16 // An older block is full, or too old for a new entry.
	byName := map[string]*draft{}
	draftOf := func(s *summary) *draft {
		if byName[s.name] == nil {
			byName[s.name] = &draft{
				old: s, name: s.name, class: s.Class, count: len(s.Rows), size: s.RawSize, first: s.first, last: s.last,
			}
			drafts = append(drafts, byName[s.name])
		}
		return byName[s.name]
	}
	perClass := map[Class]int{}
	for _, s := range v.summaries {
		perClass[s.Class]++
		if perClass[s.Class] <= tried {
			draftOf(s)
		}
	}
	homes := v.homes(fresh)
	for _, e := range fresh {
		placed := false
		for _, home := range homes[e.key()] {
			d := draftOf(home)
			// A run changes its class with its first changing step.
			if placed || d.class != e.class() {
				d.remove = append(d.remove, e)
			} else {
				d.put, placed = append(d.put, e), true
			}
		}
		if placed || v.history.expired(e.class(), e.latest()) && !e.Open {
			continue
		}
		i := slices.IndexFunc(drafts, func(d *draft) bool { return d.hasRoom(e) })
		// Two brokers that take in the same changes choose the same name, so only one succeeds.
		name := e.ID + "-" + strconv.Itoa(int(e.class()))
		if i >= 0 {
			drafts[i].add(e)
		} else if taken := slices.IndexFunc(v.summaries, func(s *summary) bool { return s.name == name }); taken >= 0 {
			draftOf(v.summaries[taken]).add(e)
		} else {
			d := &draft{name: name, class: e.class(), first: e.Started, last: e.Started}
			d.add(e)
			drafts = append(drafts, d)
		}
	}
	return slices.DeleteFunc(drafts, func(d *draft) bool { return len(d.put)+len(d.remove) == 0 })
}

// write stores a draft, unless it is the same as the present version.
func (v *View) write(ctx context.Context, d *draft) error {
	h, old := v.history, &block{}
	var revision uint64
	var err error
	if d.old != nil {
		revision = d.old.revision
		if old, err = v.read(ctx, d.old); err != nil {
			return err
		}
	}
	replaced := slices.Concat(d.put, d.remove)
	entries := slices.DeleteFunc(slices.Clone(old.Entries), func(e *Entry) bool {
		return slices.ContainsFunc(replaced, func(other *Entry) bool { return other.ID == e.ID })
	})
	entries = append(entries, d.put...)
	slices.SortFunc(entries, oldestFirst)
	b := newBlock(entries)
	raw := b.encode()
	if bytes.Equal(raw, old.encode()) {
		return nil
	}
	packed := h.encoder.EncodeAll(raw, nil)
	s := summarise(b, d.class)
	s.name, s.Size, s.RawSize = d.name, len(packed), len(raw)
	if _, err := h.bucket.Put(ctx, s.key(), packed); err != nil {
		return err
	}
	value, _ := json.Marshal(s) // Strings and numbers always encode.
	_, err = h.bucket.Update(ctx, d.name+".summary", value, revision)
	// After any other error the summary may have been written all the same, so both versions stay.
	if errors.Is(err, store.ErrConflict) {
		h.discardLoser(ctx, s, revision)
	} else if err == nil && d.old != nil {
		h.discard(ctx, d.old)
	}
	return err
}

// discardLoser discards a version whose summary could not replace that of a revision. After a
// failover the conflict may have been with the same write's first attempt, so the version stays unless
// another write has won.
func (h *History) discardLoser(ctx context.Context, s *summary, revision uint64) {
	latest, err := h.latest(ctx, s.name)
	dropped := errors.Is(err, store.ErrNotFound) && revision != 0
	if dropped || err == nil && latest.revision != revision && latest.Block != s.Block {
		h.discard(ctx, s)
	}
}

// discard deletes one version of a block. If that fails, dropStrays does it later.
func (h *History) discard(ctx context.Context, s *summary) {
	_ = h.bucket.Purge(ctx, s.name+"."+s.Block)
}
