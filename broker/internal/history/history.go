// Package history keeps who called what, and each target's outcome, for longer than the jobs'
// records, and searches it.
//
// The store costs memory for each key, so entries are packed into compressed blocks. Each block has
// a small summary, which every broker keeps in memory, and which tells a search what blocks to read.
// A block is never changed: its next version is written under a new key, and takes effect when the
// summary is updated to name it. That update is conditional, so brokers need no lock between them.
//
// The keys are NAME.summary, NAME.VERSION.block, the time at which the history began, and the mark,
// which says how much of the jobs' log the history has taken in.
package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

const markKey, beganKey = "mark", "began"

// Limits say how much a History keeps.
type Limits struct {
	// MaxAge is for changing calls.
	MaxAge, ReadOnlyMaxAge time.Duration
	MaxSize                int64
}

// A History is safe for concurrent use.
type History struct {
	limits  Limits
	bucket  *store.Bucket[[]byte]
	encoder *zstd.Encoder
	decoder *zstd.Decoder

	mu        sync.Mutex
	cursor    uint64 // The revision up to which summaries have been read.
	summaries map[string]*summary
	sorted    []*summary // Newest first, or nil after a change. It is replaced, and never modified.
	sweptAt   time.Time  // When dropStrays last listed the versions.
	// unnamed holds the versions that no summary named then. It is replaced, and never modified.
	unnamed map[string]bool
}

// New declares the history's bucket.
func New(s *store.Store, limits Limits) (*History, error) {
	// A restore numbers the jobs' log anew, so the mark of a backup would be wrong.
	spec := store.Spec{Name: "history", Format: 1, Unrestored: markKey}
	h := &History{limits: limits, bucket: store.Declare[[]byte](s, spec), summaries: map[string]*summary{}}
	var encoderErr, decoderErr error
	h.encoder, encoderErr = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	h.decoder, decoderErr = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxDecoded))
	return h, errors.Join(encoderErr, decoderErr)
}

// Began returns when the store first had a broker that keeps a history. If the store does not say yet,
// that is started, the start of this broker.
func (h *History) Began(ctx context.Context, started time.Time) (began protocol.Millis, err error) {
	stored, err := h.bucket.Get(ctx, beganKey)
	if errors.Is(err, store.ErrNotFound) {
		began = protocol.At(started)
		_, err = h.bucket.Update(ctx, beganKey, strconv.AppendInt(nil, int64(began), 10), 0)
		return began, err
	}
	if err == nil {
		err = json.Unmarshal(stored.Value, &began)
	}
	return began, err
}

type mark struct {
	Through uint64 `json:"through"`
}

// A View is the history at one moment. It is not safe for concurrent use.
type View struct {
	// Through is the revision of the jobs' log up to which every change is in the history.
	Through uint64

	history      *History
	markRevision uint64
	summaries    []*summary        // Newest first.
	blocks       map[string]*block // The few that were read last, by summary.key.
}

// View returns the present history.
func (h *History) View(ctx context.Context) (*View, error) {
	var m mark
	stored, err := h.bucket.Get(ctx, markKey)
	if err == nil {
		err = json.Unmarshal(stored.Value, &m)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for e, err := range h.bucket.Changes(ctx, "*.summary", h.cursor) {
		if err == nil {
			err = h.apply(e)
		}
		if err != nil {
			return nil, err
		}
		h.cursor = e.Revision
	}
	h.cursor = max(h.cursor, stored.Revision) // A scan from the end of the bucket costs nothing.
	if h.sorted == nil {
		h.sorted = slices.SortedFunc(maps.Values(h.summaries), func(a, b *summary) int {
			return cmp.Or(cmp.Compare(b.last, a.last), strings.Compare(a.name, b.name))
		})
	}
	return &View{
		Through: m.Through, history: h, markRevision: stored.Revision, summaries: h.sorted, blocks: map[string]*block{},
	}, nil
}

// apply takes in a summary that was written or deleted. The caller holds h.mu.
func (h *History) apply(e store.Entry[[]byte]) error {
	name := strings.TrimSuffix(e.Key, ".summary")
	h.sorted = nil
	if e.Deleted {
		delete(h.summaries, name)
		return nil
	}
	s, err := decodeSummary(name, e.Revision, e.Value)
	if err == nil {
		h.summaries[name] = s
	}
	return err
}

// latest reads a block's present summary from the store.
func (h *History) latest(ctx context.Context, name string) (*summary, error) {
	stored, err := h.bucket.Get(ctx, name+".summary")
	if err != nil {
		return nil, err
	}
	return decodeSummary(name, stored.Revision, stored.Value)
}

// read returns a summary's block, or its next version if that has replaced it. The block of a
// summary that was dropped has no entries.
func (v *View) read(ctx context.Context, s *summary) (*block, error) {
	const mostCached = 4
	h := v.history
	for v.blocks[s.key()] == nil {
		stored, err := h.bucket.GetFixed(ctx, s.key())
		if errors.Is(err, store.ErrNotFound) {
			latest, err := h.latest(ctx, s.name)
			if errors.Is(err, store.ErrNotFound) || err == nil && latest.revision == s.revision {
				return &block{}, nil
			}
			if err != nil {
				return nil, err
			}
			s = latest
			continue
		}
		if err != nil {
			return nil, err
		}
		b, err := h.unpack(stored.Value)
		if err != nil {
			return nil, fmt.Errorf("reading %s of the stored history: %w", s.key(), err)
		}
		if len(v.blocks) >= mostCached {
			clear(v.blocks)
		}
		v.blocks[s.key()] = b
	}
	return v.blocks[s.key()], nil
}

// Open returns the ids of the jobs and runs whose entries can change without a write to their logs.
func (v *View) Open() (ids []string) {
	for _, s := range v.summaries {
		ids = append(ids, s.Open...)
	}
	return ids
}

// Find returns the entries whose ids, or whose steps' ids, start with a prefix. The caller may not
// change them.
func (v *View) Find(ctx context.Context, prefix string) (found []*Entry, err error) {
	low, high, ok := shortIDRange(prefix)
	for _, s := range v.summaries {
		if !ok || !s.hasID(low, high) {
			continue
		}
		b, err := v.read(ctx, s)
		if err != nil {
			return nil, err
		}
		for _, e := range b.Entries {
			if len(e.WithID(prefix)) > 0 && !v.history.expired(s.Class, e.latest()) {
				found = append(found, e)
			}
		}
	}
	return found, nil
}
