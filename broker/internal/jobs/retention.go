package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.org/muster/broker/internal/store"
)

func (s *Service) keepSweeping() {
	ticker := time.NewTicker(min(idleFor, max(s.MaxAge/2, time.Second)))
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.sweep:
		case <-ticker.C:
			if s.forgetIdle(); !s.Roster.First() {
				continue
			}
		}
		s.written.Store(0)
		if s.Store.Check() != nil {
			continue
		}
		if err := s.dropOld(s.ctx); err != nil && s.ctx.Err() == nil {
			s.Log.Warn().Err(err).Msg("cannot drop old job records")
		}
	}
}

// dropOld drops the records that are too old, then the oldest until the rest fit.
func (s *Service) dropOld(ctx context.Context) error {
	all, err := s.list(ctx, "*")
	if err != nil {
		return err
	}
	pending, err := s.pending.List(ctx, "*")
	if err != nil {
		return err
	}
	kept := false // Whether a job that must stay is older than the rest.
	for len(all) > 0 {
		count := slices.IndexFunc(all, func(l listing) bool { return time.Since(l.started.Time()) < s.MaxAge })
		if count < 0 {
			count = len(all)
		} else if count == 0 {
			if size, err := s.log.Size(ctx); err != nil || size <= s.MaxSize {
				return err
			}
			count = 1 + len(all)/20
		}
		var doomed []listing
		for _, l := range all[:count] {
			if _, queued := pending[l.id]; queued || s.running(ctx, l.id) {
				kept = true
			} else {
				doomed = append(doomed, l)
			}
		}
		if err := s.drop(ctx, doomed, !kept); err != nil {
			return err
		}
		all = all[count:]
	}
	return nil
}

// running reports whether a job that is in use here may have results to come.
func (s *Service) running(ctx context.Context, id string) bool {
	s.mu.Lock()
	inUse := s.jobs[id] != nil
	s.mu.Unlock()
	if !inUse {
		return false
	}
	j, release := s.hold(id)
	defer release()
	if err := s.refresh(ctx, j); err != nil {
		return !errors.Is(err, store.ErrNotFound)
	}
	return !j.record.finished(time.Now())
}

// drop removes jobs, oldest first. If they are the oldest of all, it can cut the
// log instead of searching it for each; a later cut takes what is left of them.
func (s *Service) drop(ctx context.Context, doomed []listing, oldest bool) error {
	const worthCutting = 8
	cut := 0 // How many the cut removes.
	if oldest && len(doomed) >= worthCutting {
		cut = len(doomed) - worthCutting/2 // The entries of the rest mingle with those of jobs that stay.
		last, err := s.log.Get(ctx, doomed[cut].key())
		if err == nil {
			err = s.log.PurgeThrough(ctx, last.Revision)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	for i, l := range doomed {
		j, release := s.hold(l.id) // So that nobody reads from memory what the store has lost.
		var err error
		if j.record, j.cursor = nil, 0; i >= cut {
			err = s.log.Purge(ctx, l.id)
		}
		if release(); err != nil {
			return err
		}
	}
	return nil
}
