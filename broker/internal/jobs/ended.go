package jobs

import (
	"context"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// Ended reports whether none of a job's targets is running or queued, or is silent and
// still within its timeout. It reads the store, so every broker gives the same answer.
// The error is [store.ErrNotFound] if the job has no record: it was never opened, is not
// opened yet, or ended and was dropped.
func (s *Service) Ended(ctx context.Context, id string) (bool, error) {
	if !protocol.ValidID(id) {
		return false, store.ErrNotFound
	}
	j, release := s.lockJob(id)
	defer release()
	return s.ended(ctx, j)
}

func (s *Service) ended(ctx context.Context, j *job) (bool, error) {
	if err := s.refresh(ctx, j); err != nil {
		return false, err
	}
	s.abandonIfLapsed(ctx, j)
	return j.record.ended(time.Now()), nil
}

// abandonIfLapsed makes a job's unsent targets skipped if its client's lease has lapsed.
// The decision is stored before anyone is told of it, so a client that was only stalled
// learns of it with its next note, and sends nothing more. It is made only when the job is
// read, so a client that returns before then carries on.
func (s *Service) abandonIfLapsed(ctx context.Context, j *job) {
	r, now := j.record, time.Now()
	// A client could not renew its lease while this broker was away.
	justStarted := now.Sub(s.started) < protocol.JobLease/2
	if r.abandoned || r.closed || justStarted || !r.leaseLapsed(now) || !r.anyTarget(r.unsent) {
		return
	}
	_ = s.appendNote(ctx, j, note{Abandon: r.heard}) // If this fails, the targets are still running.
}
