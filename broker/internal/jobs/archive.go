package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/broker/internal/history"
	"example.org/muster/broker/internal/store"
)

const (
	// archiveInterval is how often the history takes in the log's changes. A search reads the later
	// ones from the log itself.
	archiveInterval = 10 * time.Second
	// busyInterval takes its place while the log gets at least busyWrites writes in each interval.
	busyInterval, busyWrites = time.Second, 128
	// maxChanges is how many headers, notes or runs one pass reads.
	maxChanges = 2048
)

// changes are the jobs and runs that the history may not have as they are now.
type changes struct {
	ids     []string
	through uint64 // The revision of the log up to which ids is complete.
	partial bool   // Whether the log has further changes.
}

// changesSince returns the jobs and runs that were written to after a view's mark, or are open in
// it. Reading the log finds what any broker wrote, one of release 1.0 included, and costs a call nothing.
// It reads at most limit headers, notes or runs, unless that is 0.
func (s *Service) changesSince(ctx context.Context, view *history.View, limit int) (c changes, err error) {
	if c.through, err = s.log.Revision(ctx); err != nil {
		return c, err
	}
	after := view.Through
	if after > c.through { // The log was lost, and has started again.
		after = 0
	}
	ids := map[string]bool{}
	for _, pattern := range []string{"*.open.>", "*.note.*", "*.state"} {
		if after == c.through {
			break
		}
		read := 0
		for e, err := range s.log.Scan(ctx, pattern, after) {
			if err != nil {
				return c, err
			}
			id, _, _ := strings.Cut(e.Key, ".")
			ids[id] = true
			read++
			if read == limit && e.Revision < c.through {
				c.through, c.partial = e.Revision, true
			}
			if e.Revision >= c.through {
				break
			}
		}
	}
	for _, id := range view.Open() {
		ids[id] = true
	}
	c.ids = slices.Collect(maps.Keys(ids))
	return c, nil
}

// archive adds some of the log's changes to the history, and reports whether more are left. It returns
// [store.ErrConflict] if another broker, which is doing the same, keeps coming first.
func (s *Service) archive(ctx context.Context) (more bool, err error) {
	select {
	case <-s.Roster.Loaded(): // The roster says which of the older jobs were read-only.
	case <-ctx.Done():
		return false, ctx.Err()
	}
	s.archiving.Lock()
	defer s.archiving.Unlock()
	for triesLeft := 3; ; triesLeft-- {
		view, err := s.history.View(ctx)
		if err != nil {
			return false, err
		}
		c, err := s.changesSince(ctx, view, maxChanges)
		if err != nil {
			return false, err
		}
		fresh, err := s.entries(ctx, view, c.ids)
		if err == nil {
			err = view.Commit(ctx, fresh, c.through)
		}
		if err == nil {
			s.archived.Store(c.through)
		}
		if !errors.Is(err, store.ErrConflict) || triesLeft == 0 || c.partial {
			return c.partial, err
		}
	}
}

// archiveLoop keeps the history up to date. That is the coordinator's task, but another broker takes
// it on when the history has not moved, because the coordinator may run release 1.0.
//
// During a burst the coordinator works more often, while the jobs are still in its cache, and starts
// sweeps early. The time that the store takes for a scan grows with the square of the log's length.
func (s *Service) archiveLoop() {
	ticker := time.NewTicker(archiveInterval)
	defer ticker.Stop()
	var soon <-chan time.Time
	var seen, swept uint64
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.behind:
		case <-soon:
		case <-ticker.C:
		}
		soon = nil
		view, err := s.history.View(s.ctx)
		if err == nil {
			s.archived.Store(view.Through)
		}
		switch {
		case err != nil:
		case s.Roster.IsCoordinator():
			err = s.archiveAll()
			mark := s.archived.Load()
			if mark < view.Through+busyWrites {
				break
			}
			soon = time.After(busyInterval)
			if mark >= swept+uint64(max(s.MaxCount/4, burstWrites)) {
				swept = mark
				signal(s.sweep)
			}
		case view.Through == seen:
			err = s.archiveAll()
		default:
			seen = view.Through
		}
		if err != nil && !errors.Is(err, store.ErrConflict) && s.ctx.Err() == nil && s.Store.Check() == nil {
			s.Log.Warn().Err(err).Msg("cannot add the latest jobs to the history")
		}
	}
}

// archiveAll adds all the log's changes to the history.
func (s *Service) archiveAll() (err error) {
	for more := true; more && err == nil; {
		more, err = s.archive(s.ctx)
	}
	return err
}
