package jobs

import (
	"context"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// isPrompt reports whether a record was stored while its client was still waiting for the answer.
// The time of asking is by the client's clock. If that differs much from the broker's, the answer
// is no, which only costs the client a note.
func isPrompt(asked, received, stored time.Time) bool {
	return stored.Sub(asked).Abs() < protocol.PromptOpen && stored.Sub(received) < protocol.PromptOpen
}

// confirm stores the note with which a client would confirm its record, and reports whether the
// client may send. It is a write of its own, because a header may be stored long after it was written.
func (s *Service) confirm(ctx context.Context, from protocol.Peer, id string, wait int64) (confirmed bool) {
	// After an error the client sends the note itself.
	_ = s.withJob(ctx, from, id, func(j *job) error {
		if j.record.cancelledBy != "" {
			return nil
		}
		err := s.appendNote(ctx, j, note{Wait: wait})
		confirmed = err == nil && j.record.confirmed && j.record.cancelledBy == ""
		return err
	})
	return confirmed
}
