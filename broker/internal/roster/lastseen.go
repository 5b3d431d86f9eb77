package roster

import (
	"context"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// lastSeenTimes records when each node was last connected. It is stored as one
// value for the whole fleet, so that a connect or a disconnect needs no write of
// its own.
type lastSeenTimes map[string]protocol.Millis

const (
	lastSeenKey = "all"
	// savedAtName is no node's name. Its time is that of the write, which the nodes that were
	// connected then have too.
	savedAtName = "*"
	// lastSeenInterval is how often the times are stored. They are also stored at
	// the first sweep after a node disconnects.
	lastSeenInterval = 10 * time.Minute
)

func (r *Roster) saveLastSeen(ctx context.Context) error {
	r.mu.Lock()
	now, seen := protocol.At(time.Now()), make(lastSeenTimes, len(r.nodes))
	seen[savedAtName] = now
	for identity, n := range r.nodes {
		if reg := n.reg.Load(); reg != nil && reg.Registration.Ephemeral {
			continue
		}
		seen[identity] = n.seen
		if len(n.sessions) > 0 {
			seen[identity] = now
		}
	}
	r.lastSeenDirty = false
	r.mu.Unlock()
	if !r.isLoaded() {
		return nil
	}
	_, err := r.lastSeen.Put(ctx, lastSeenKey, seen)
	if err != nil {
		r.mu.Lock()
		r.lastSeenDirty = true // The next sweep tries again.
		r.mu.Unlock()
	}
	return err
}
