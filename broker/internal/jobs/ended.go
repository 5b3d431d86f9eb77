package jobs

import (
	"context"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// Ended reports whether none of a job's targets is running or queued. It reads the
// store, so every broker gives the same answer. The error is [store.ErrNotFound] if the
// job has no record: it was never opened, is not opened yet, or ended and was dropped.
func (s *Service) Ended(ctx context.Context, id string) (bool, error) {
	if !protocol.ValidID(id) {
		return false, store.ErrNotFound
	}
	j, release := s.lockJob(id)
	defer release()
	if err := s.refresh(ctx, j); err != nil {
		return false, err
	}
	return j.record.finished(time.Now()), nil
}
