package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.org/muster/broker/internal/store"
)

// retentionLoop evicts idle jobs from memory, and deletes records beyond MaxAge and
// MaxSize.
func (s *Service) retentionLoop() {
	ticker := time.NewTicker(min(cacheIdleTimeout, max(s.MaxAge/2, time.Second)))
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.sweep:
		case <-ticker.C:
			s.evictIdle()
			if !s.Roster.IsCoordinator() {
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
		count := slices.IndexFunc(all, func(l indexEntry) bool { return time.Since(l.started.Time()) < s.MaxAge })
		if count < 0 {
			count = len(all)
		} else if count == 0 {
			if size, err := s.log.Size(ctx); err != nil || size <= s.MaxSize {
				return err
			}
			count = 1 + len(all)/20
		}
		var expired []indexEntry
		for _, l := range all[:count] {
			if _, queued := pending[l.id]; queued || s.running(ctx, l.id) {
				kept = true
			} else {
				expired = append(expired, l)
			}
		}
		if err := s.drop(ctx, expired, !kept); err != nil {
			return err
		}
		all = all[count:]
	}
	return nil
}

// running reports whether a job is in this broker's cache and may still receive
// results.
func (s *Service) running(ctx context.Context, id string) bool {
	s.mu.Lock()
	inUse := s.jobs[id] != nil
	s.mu.Unlock()
	if !inUse {
		return false
	}
	j, release := s.lockJob(id)
	defer release()
	if err := s.refresh(ctx, j); err != nil {
		return !errors.Is(err, store.ErrNotFound)
	}
	return !j.record.finished(time.Now())
}

// drop deletes jobs, which are sorted oldest first. If they are the oldest in the
// store, it truncates the log instead of searching it for each job. A later
// truncation removes any of their entries that remain.
func (s *Service) drop(ctx context.Context, expired []indexEntry, oldest bool) error {
	const minBulkPurge = 8
	cut := 0 // The number of jobs that truncating the log removes.
	if oldest && len(expired) >= minBulkPurge {
		// The entries of the last few are interleaved with those of jobs that stay.
		cut = len(expired) - minBulkPurge/2
		last, err := s.log.Get(ctx, expired[cut].key())
		if err == nil {
			err = s.log.PurgeThrough(ctx, last.Revision)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	for i, l := range expired {
		j, release := s.lockJob(l.id) // The lock keeps readers from seeing a cached record of a deleted job.
		var err error
		j.record, j.cursor = nil, 0
		if i >= cut {
			err = s.log.Purge(ctx, l.id)
		}
		if release(); err != nil {
			return err
		}
	}
	return nil
}
