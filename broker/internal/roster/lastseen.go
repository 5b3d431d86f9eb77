package roster

import (
	"context"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// sightings says when each node was last connected. It is one value for the
// whole fleet, so that connecting and disconnecting cost no write each.
type sightings map[string]protocol.Millis

func (r *Roster) saveSightings(ctx context.Context) error {
	r.mu.Lock()
	now, seen := protocol.At(time.Now()), make(sightings, len(r.nodes))
	for identity, n := range r.nodes {
		if reg := n.reg.Load(); reg != nil && reg.Registration.Ephemeral {
			continue
		}
		if seen[identity] = n.seen; len(n.sessions) > 0 {
			seen[identity] = now
		}
	}
	r.left = false
	r.mu.Unlock()
	if !r.isLoaded() {
		return nil
	}
	_, err := r.lastSeen.Put(ctx, sightingsKey, seen)
	return err
}
