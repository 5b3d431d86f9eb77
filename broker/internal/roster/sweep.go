package roster

import (
	"context"
	"errors"
	"time"
)

const (
	sightingsKey = "all"
	// Sightings are stored at the next sweep after a node leaves, and otherwise
	// this often.
	sightEvery = 10 * time.Minute
	sweepEvery = 30 * time.Second
	// spareSchemas keeps a schema whose node's record may be about to follow.
	spareSchemas = 5 * time.Minute
)

func (r *Roster) keepSweeping(ctx context.Context) {
	every := sweepEvery
	if r.ForgetAfter > 0 {
		every = min(every, max(r.ForgetAfter/2, time.Second))
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for sighted := r.started; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := r.lockCurrent()
		due, first := r.left || now.Sub(sighted) > sightEvery, r.first()
		var old []string
		for identity, n := range r.nodes {
			if r.ForgetAfter > 0 && len(n.sessions) == 0 && !n.isAwaited(now) && now.Sub(n.seen.Time()) > r.ForgetAfter {
				old = append(old, identity)
			}
		}
		r.mu.Unlock()
		if !r.isLoaded() || r.Store.Check() != nil {
			continue
		}
		if r.readMissingSchemas(ctx); !first {
			continue
		}
		_, err := r.Forget(ctx, old)
		if err == nil && due {
			sighted, err = now, r.saveSightings(ctx)
		}
		if err = errors.Join(err, r.dropUnusedSchemas(ctx)); err != nil && ctx.Err() == nil {
			r.Log.Warn().Err(err).Msg("cannot tidy the stored roster")
		}
	}
}
