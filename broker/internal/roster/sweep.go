package roster

import (
	"context"
	"errors"
	"time"
)

const sweepInterval = 30 * time.Second

// sweepLoop periodically forgets nodes that have long been down, stores the
// last-seen times and deletes unused schemas.
func (r *Roster) sweepLoop(ctx context.Context) {
	every := sweepInterval
	if r.ForgetAfter > 0 {
		every = min(every, max(r.ForgetAfter/2, time.Second))
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for lastSaved := r.started; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := r.lockAndExpire()
		due, coordinator := r.lastSeenDirty || now.Sub(lastSaved) > lastSeenInterval, r.isCoordinator()
		var old []string
		for identity, n := range r.nodes {
			if r.ForgetAfter > 0 && len(n.sessions) == 0 && !n.isAwaited(now) &&
				now.Sub(n.seen.Time()) > r.ForgetAfter {
				old = append(old, identity)
			}
		}
		r.mu.Unlock()
		if !r.isLoaded() || r.Store.Check() != nil {
			continue
		}
		r.readMissingSchemas(ctx)
		if !coordinator {
			continue
		}
		_, err := r.Forget(ctx, old)
		if err == nil && due {
			lastSaved, err = now, r.saveLastSeen(ctx)
		}
		err = errors.Join(err, r.dropUnusedSchemas(ctx))
		if err != nil && ctx.Err() == nil {
			r.Log.Warn().Err(err).Msg("cannot clean up the stored roster")
		}
	}
}
