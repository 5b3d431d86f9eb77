package jobs

import (
	"context"
	"slices"

	"example.org/muster/internal/wire/protocol"
)

// note adds a client's note to its job. It answers once the note is stored.
func (s *Service) note(ctx context.Context, from protocol.Peer, q protocol.JobNote) (out protocol.JobNoted, err error) {
	if q.Closed {
		if out.Missing, err = s.missingReplies(ctx, from, &q); err != nil {
			return out, err
		}
	}
	out.Tracks = true
	if q.HasCopies && len(out.Missing) > 0 {
		return out, nil
	}
	out.Missing = nil
	err = s.withJob(ctx, from, q.ID, func(j *job) error {
		if j.record.Owner != from.Name {
			return errNotOwner()
		}
		err := s.addNote(ctx, j, &q)
		out.CancelledBy, out.Abandoned = j.record.cancelledBy, j.record.abandoned
		return err
	})
	return out, err
}

func (s *Service) addNote(ctx context.Context, j *job, q *protocol.JobNote) error {
	if err := s.storeCopies(ctx, j, q.Frames); err != nil {
		return err
	}
	n := note{
		Outcomes: q.Outcomes, Queue: q.Queue, Sending: q.Sending, Detach: q.Detach,
		Wait: min(q.Wait, maxWait), Closed: q.Closed,
	}
	switch {
	case n.Queue != nil:
		return s.enqueue(ctx, j, n)
	case n.Detach != nil:
		return s.detach(ctx, j, n)
	case len(n.Outcomes) > 0 || len(n.Sending) > 0 || n.Wait > 0:
		return s.appendNote(ctx, j, n)
	// Most jobs are closed without a write, because their last replies have finished them.
	case n.Closed && (!j.record.finishedInLog() || s.awaitsOutput(j) || j.record.Note.Confirms):
		return s.appendNote(ctx, j, n)
	}
	return nil
}

// missingReplies stores the replies that the brokers hold for a job that is being closed,
// and returns the targets that neither the record nor the closing note accounts for.
func (s *Service) missingReplies(ctx context.Context, from protocol.Peer, q *protocol.JobNote) ([]string, error) {
	noted := map[string]bool{}
	for _, o := range q.Outcomes {
		for _, name := range o.Targets {
			noted[name] = true
		}
	}
	var missing []string
	find := func(j *job) error {
		missing = slices.DeleteFunc(slices.Clone(j.record.Targets), func(name string) bool {
			t := j.record.targets[name]
			return noted[name] || t.answered() || t.noted != nil || t.queued || t.detached
		})
		return nil
	}
	if !protocol.ValidID(q.ID) {
		return nil, notFound(q.ID)
	}
	_ = s.flush(ctx, q.ID) // What could not be stored counts as missing.
	err := s.withJob(ctx, from, q.ID, find)
	if err == nil && len(missing) > 0 {
		s.flushCluster(ctx, q.ID)
		err = s.withJob(ctx, from, q.ID, find)
	}
	return missing, err
}

// storeCopies stores a client's copies of its targets' frames. Readers verify them as
// they do any other frame.
func (s *Service) storeCopies(ctx context.Context, j *job, envelopes [][]byte) error {
	frames := make([]bufferedFrame, 0, len(envelopes))
	for _, data := range envelopes {
		sealed, err := protocol.DecodeFrame(data)
		if err != nil {
			return err
		}
		f, err := parseFrame(data, sealed.From.Identity)
		if err != nil {
			return err
		}
		if f.Kind == protocol.FramePiece || f.Kind == protocol.FrameFinal {
			f.inbox = j.record.contents.Call.Inbox
			frames = append(frames, f)
		}
	}
	return s.storeFrames(ctx, j, frames)
}
