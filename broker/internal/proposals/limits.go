package proposals

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/broker/internal/store"
)

// The limits of one caller. Those for a day keep a caller from pushing the others' proposals out of
// the store.
const (
	maxOpen       = 100
	maxDaily      = 1000
	maxDailyBytes = 32 << 20
)

// admit writes the record of a new proposal, if the limits allow it.
func (s *Service) admit(ctx context.Context, id string, r record) error {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	all, err := s.index.current(ctx)
	if err != nil || slices.ContainsFunc(all, func(e indexEntry) bool { return e.id == id }) {
		return err
	}
	if err := checkQuota(all, r); err != nil {
		return err
	}
	if err := s.makeRoom(ctx, all, r); err != nil {
		return err
	}
	_, err = s.records.Create(ctx, id, r)
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

func checkQuota(all []indexEntry, r record) error {
	now := r.Stored.Time()
	open, daily, dailyBytes := 0, 0, r.Size
	for _, e := range all {
		if e.login != r.Login {
			continue
		}
		if e.isOpen(now) {
			open++
		}
		if now.Sub(e.stored) < 24*time.Hour {
			daily++
			dailyBytes += e.size
		}
	}
	switch {
	case open >= maxOpen:
		return fmt.Errorf("you have %d open proposals, which is the limit; withdraw some with mco approvals withdraw", open)
	case daily >= maxDaily || dailyBytes > maxDailyBytes:
		return fmt.Errorf("one caller can store %d proposals, of %s in all, within 24 hours",
			maxDaily, diskspace.Format(maxDailyBytes))
	}
	return nil
}

// makeRoom drops expired proposals until a new one fits: first those that nobody decided, and then
// the others, each from the oldest. It drops nothing if that would not be enough.
func (s *Service) makeRoom(ctx context.Context, all []indexEntry, r record) error {
	excess := r.Size - s.MaxSize
	var undecided, decided []indexEntry
	for _, e := range all {
		excess += e.size
		switch {
		case r.Stored.Time().Before(e.expires):
		case e.decided:
			decided = append(decided, e)
		default:
			undecided = append(undecided, e)
		}
	}
	expired, count := slices.Concat(undecided, decided), 0
	for ; excess > 0 && count < len(expired); count++ {
		excess -= expired[count].size
	}
	if excess > 0 {
		return fmt.Errorf("the proposals that have yet to expire would pass the limit of %s; see broker.proposals.max_size",
			diskspace.Format(s.MaxSize))
	}
	return s.drop(ctx, expired[:count])
}

// Sweep drops the proposals that expired more than MaxAge before now. Every broker of a cluster
// calls it, which also keeps its index from growing.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	all, err := s.index.current(ctx)
	if err != nil {
		return err
	}
	return s.drop(ctx, slices.DeleteFunc(all, func(e indexEntry) bool { return now.Sub(e.expires) < s.MaxAge }))
}

func (s *Service) drop(ctx context.Context, entries []indexEntry) error {
	for _, e := range entries {
		if err := s.envelopes.Delete(ctx, e.id); err != nil {
			return err
		}
		if err := s.records.Delete(ctx, e.id); err != nil {
			return err
		}
		s.index.forget(e.id)
	}
	return nil
}
