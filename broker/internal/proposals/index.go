package proposals

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/broker/internal/store"
)

// An index keeps in memory what listings and limits need to know of every record. It does not learn
// of another broker's deletions, which are only ever of expired proposals.
type index struct {
	records *store.Bucket[record]

	mu       sync.Mutex
	revision uint64
	entries  map[string]indexEntry
}

type indexEntry struct {
	id, login string
	// position sorts proposals by age, and is the cursor of a listing.
	position        string
	stored, expires time.Time
	size            int64
	decided, ended  bool
}

func (e *indexEntry) isOpen(now time.Time) bool { return !e.ended && now.Before(e.expires) }

// current reads the records that were written since its last call, and returns all entries, oldest
// first.
func (x *index) current(ctx context.Context) ([]indexEntry, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for e, err := range x.records.Scan(ctx, "*", x.revision) {
		if err != nil {
			return nil, err
		}
		r := &e.Value
		entry := indexEntry{
			id: e.Key, login: r.Login, position: fmt.Sprintf("%016d-%s", r.Stored, e.Key),
			stored: r.Stored.Time(), expires: r.Expires.Time(), size: r.Size,
			decided: len(r.Decisions) > 0, ended: r.ended(),
		}
		for _, d := range r.Decisions {
			entry.size += int64(len(d.Envelope))
		}
		x.entries[e.Key], x.revision = entry, e.Revision
	}
	byAge := func(a, b indexEntry) int { return strings.Compare(a.position, b.position) }
	return slices.SortedFunc(maps.Values(x.entries), byAge), nil
}

func (x *index) forget(id string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.entries, id)
}
