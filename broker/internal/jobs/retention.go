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

// retentionLoop deletes records and history beyond their limits.
func (s *Service) retentionLoop() {
	ticker := time.NewTicker(min(cacheIdleTimeout, max(s.MaxAge/2, time.Second)))
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.sweep:
		case <-ticker.C:
			s.delivery.forgetDeparted(s.IsLocal)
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

// dropOld drops the records that are too old, and then others until the rest fit. It drops none
// whose latest changes the history lacks.
func (s *Service) dropOld(ctx context.Context) error {
	// A full disk fails this, and dropping what is in the history already may then make room.
	behind, archiveErr := s.archive(ctx)
	if errors.Is(archiveErr, store.ErrConflict) {
		if !behind {
			return nil // The next sweep has a history that can say which records should go.
		}
		archiveErr = nil
	}
	all, err := s.list(ctx, "*")
	if err != nil {
		return err
	}
	view, err := s.history.View(ctx)
	if err != nil {
		return err
	}
	busy, err := s.busyJobs(ctx, view)
	if err == nil {
		err = s.dropUnits(ctx, unitsOf(all, view, busy))
	}
	return errors.Join(archiveErr, err, s.trimHistory(ctx, view))
}

// busyJobs returns the jobs and runs that have not ended, have a request to deliver, or have changed
// since a view was written.
func (s *Service) busyJobs(ctx context.Context, view *history.View) (map[string]bool, error) {
	changed, err := s.changesSince(ctx, view, 0)
	if err != nil {
		return nil, err
	}
	pending, err := s.pending.List(ctx, "*")
	busy := map[string]bool{}
	for _, id := range slices.AppendSeq(changed.ids, maps.Keys(pending)) {
		busy[id] = true
	}
	return busy, err
}

// dropUnits drops some of the units that may go.
func (s *Service) dropUnits(ctx context.Context, units []*unit) error {
	mustStay := func(l indexEntry) bool { return !s.mayDrop(ctx, l) }
	drop := func(units []*unit) error {
		var expired []indexEntry
		for _, u := range units {
			if !u.busy && (u.archived || !slices.ContainsFunc(u.parts, mustStay)) {
				expired = append(expired, u.parts...)
			}
		}
		return s.drop(ctx, expired)
	}
	old, rest := tooOld(units, s.MaxAge)
	if err := drop(old); err != nil {
		return err
	}
	// A full disk can fail this, and must not keep the limit on size from making room.
	began, beganErr := s.history.Began(ctx, s.started)
	if beganErr == nil {
		var surplus []*unit
		surplus, rest = tooMany(rest, began, s.MaxCount, s.MaxSize)
		if err := drop(surplus); err != nil {
			return err
		}
	}
	for order := evictionOrder(rest, s.MaxSize); len(order) > 0; {
		size, err := s.log.Size(ctx)
		if err != nil || size <= s.MaxSize {
			return err
		}
		// Weights leave out headers, notes and the replies that release 1.0 stored, so the size is
		// measured again after at most a twentieth of the units.
		n, bytes := 0, size-s.MaxSize
		for ; n < len(order) && bytes > 0 && n <= len(order)/20; n++ {
			bytes -= order[n].Size
		}
		if err := drop(order[:n]); err != nil {
			return err
		}
		order = order[n:]
	}
	return beganErr
}

func (s *Service) trimHistory(ctx context.Context, view *history.View) error {
	dropped, err := view.Trim(ctx)
	if dropped > 0 {
		s.Log.Warn().Int("jobs", dropped).Msg("the history is at broker.history.max_size, and has dropped jobs early")
	}
	return err
}

// mayDrop reports whether a job or a run that is not in the history has ended. One that cannot be read
// just now is kept.
func (s *Service) mayDrop(ctx context.Context, l indexEntry) bool {
	if l.isRun {
		return !s.runIsAlive(ctx, l.id)
	}
	if s.runIsAlive(ctx, l.run) {
		return false
	}
	ended, err := s.ended(ctx, &job{id: l.id})
	return ended || isUnreadable(err)
}

// droppedElsewhere reports whether another broker has dropped a job that is in this
// broker's cache. The store tells no one of a purge.
func (s *Service) droppedElsewhere(ctx context.Context, j *job) bool {
	if !s.Store.Clustered() || !j.record.ended(time.Now()) {
		return false
	}
	headers, err := s.log.Keys(ctx, j.id+".open.>")
	return err == nil && len(headers) == 0
}

// drop deletes jobs.
func (s *Service) drop(ctx context.Context, expired []indexEntry) error {
	// The parts of a large header, and a run's first entry, come before their keys by less than this.
	const longestWrite = time.Minute
	truncated, err := s.truncate(ctx, expired, longestWrite)
	if err != nil {
		return err
	}
	for _, l := range expired {
		j, release := s.lockJob(l.id) // The lock keeps readers from seeing a cached record of a deleted job.
		j.record, j.cursor = nil, 0
		if !truncated[l.id] {
			err = s.log.Purge(ctx, l.id)
		}
		if release(); err != nil {
			return err
		}
	}
	return nil
}

// truncate cuts expired jobs off the start of the log, which is faster than searching the
// log for each, and returns their ids. A later truncation removes any of their entries that
// remain. It goes by the order in the store, because the brokers' clocks, which order the
// list of jobs, can differ. It spares what was written within margin of the first run that is kept,
// and of the first such job if that may have a header in parts.
func (s *Service) truncate(ctx context.Context, expired []indexEntry, margin time.Duration) (map[string]bool, error) {
	const minBulkPurge = 8
	if len(expired) < minBulkPurge {
		return nil, nil
	}
	isExpired := make(map[string]bool, len(expired))
	for _, l := range expired {
		isExpired[l.id] = true
	}
	var leading []store.Entry[[]byte]
	spared, err := s.firstKeptRun(ctx, isExpired)
	if err != nil {
		return nil, err
	}
	firstKept := time.Now()
	for e, err := range s.log.Scan(ctx, "*.open.>", 0) {
		if err != nil {
			return nil, err
		}
		e.Key, _, _ = strings.Cut(e.Key, ".")
		if !spared.IsZero() && e.Written.After(spared) {
			break
		}
		if !isExpired[e.Key] {
			firstKept = e.Written
			break
		}
		e.Value = nil
		leading = append(leading, e)
	}
	hasParts, err := s.log.HasParts(ctx)
	if err != nil {
		return nil, err
	}
	if hasParts && (spared.IsZero() || firstKept.Before(spared)) {
		spared = firstKept
	}
	for len(leading) > 0 && !spared.IsZero() && spared.Sub(leading[len(leading)-1].Written) < margin {
		leading = leading[:len(leading)-1]
	}
	if len(leading) < minBulkPurge {
		return nil, nil
	}
	// The entries of the last few come after the cut, so they are still searched for.
	cut := len(leading) - minBulkPurge/2
	truncated := make(map[string]bool, cut)
	for _, e := range leading[:cut] {
		truncated[e.Key] = true
	}
	return truncated, s.log.PurgeThrough(ctx, leading[cut].Revision)
}

// firstKeptRun returns when the oldest run that has not expired was stored, or else the zero time.
func (s *Service) firstKeptRun(ctx context.Context, isExpired map[string]bool) (time.Time, error) {
	for e, err := range s.log.Scan(ctx, "*.run.>", 0) {
		id, _, _ := strings.Cut(e.Key, ".")
		if err != nil || !isExpired[id] {
			return e.Written, err
		}
	}
	return time.Time{}, nil
}
