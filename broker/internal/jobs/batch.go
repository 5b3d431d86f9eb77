package jobs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
)

// drain stores a job's frames in batches, for as long as it has any.
func (s *Service) drain(j *job) {
	backoff := retry.NewBackoff(2*batchEvery, time.Second)
	for wait := batchEvery; retry.Sleep(s.ctx, wait); {
		if err := s.storeHeld(s.ctx, j.id); err == nil {
			wait = batchEvery
			backoff.Reset()
		} else {
			wait = backoff.Next()
		}
		s.mu.Lock()
		j.draining = len(j.held) > 0
		done := !j.draining
		if done && !j.exists && j.users == 0 {
			delete(s.jobs, j.id)
		}
		s.mu.Unlock()
		if done {
			return
		}
	}
}

// storeHeld stores a job's held frames, or keeps those that are worth another try.
func (s *Service) storeHeld(ctx context.Context, id string) (err error) {
	j, release := s.hold(id)
	defer release()
	s.mu.Lock()
	frames := j.held
	j.held = nil
	s.mu.Unlock()
	if len(frames) == 0 {
		return nil
	}

	looked := time.Now()
	if j.record == nil {
		err = s.refresh(ctx, j)
	}
	if err == nil {
		err = s.storeFrames(ctx, j, frames)
	}
	absent := errors.Is(err, store.ErrNotFound)

	s.mu.Lock()
	defer s.mu.Unlock()
	var again []heldFrame
	for _, f := range frames {
		if age := looked.Sub(f.arrived); absent && age < holdUnknown || !absent && err != nil && age < holdForStore {
			again = append(again, f)
			continue
		}
		f.budget.give(f.From.Identity, len(f.envelope))
		if f.ack != "" && (err == nil || absent) {
			_ = s.Fleet.Publish(f.ack, nil) // Without it the node sends the result again.
		}
	}
	j.held = append(again, j.held...)
	return err
}

// storeFrames writes the frames that belong in the record, then a note of the
// results among them. It clears the ack of a result that has to come again.
func (s *Service) storeFrames(ctx context.Context, j *job, frames []heldFrame) error {
	size := 0
	for i := range frames {
		size += 4 + len(frames[i].envelope)
	}
	var (
		r       = j.record
		n       = note{Results: map[protocol.Outcome][]string{}, Refusals: map[protocol.Outcome][]string{}}
		batch   = make([]byte, 0, min(size, batchSize+4))
		pieces  []*heldFrame                          // Those in batch.
		settled = make(map[*target]bool, len(frames)) // In this note; false if only by a refusal.
	)
	write := func() error {
		if len(batch) == 0 {
			return nil
		}
		if _, err := s.write(ctx, entryKey(j.id, "frames"), batch); err != nil {
			for _, f := range pieces {
				delete(r.targets[f.From.Identity].pieces, f.Seq)
			}
			return err
		}
		j.stored += int64(len(batch))
		batch, pieces = batch[:0], nil
		return nil
	}
	for i := range frames {
		f := &frames[i]
		t, answers := r.targets[f.From.Identity], f.Answers == r.contents.CallDigest
		answered, refused := settled[t]
		if t == nil || f.inbox != r.contents.Call.Inbox || answered || t.result != "" && !t.refusal || !answers && (refused || t.refusal) {
			continue
		}
		if len(batch)+len(f.envelope) > batchSize {
			if err := write(); err != nil {
				return err
			}
		}
		full := j.stored > s.MaxSize/2
		switch {
		case f.Kind == protocol.FramePiece && (!answers || full || t.pieces[f.Seq] || len(t.pieces) >= maxPieces):
			continue
		case f.Kind == protocol.FramePiece:
			if t.pieces == nil {
				t.pieces = map[uint32]bool{}
			}
			t.pieces[f.Seq], pieces = true, append(pieces, f)
		case t.lacksPieces(f) && full:
			settled[t] = true
			reason := fmt.Sprintf("the node reported %s, but its result did not fit in broker.jobs.max_size", f.result.Outcome)
			n.Outcomes = append(n.Outcomes, protocol.JobOutcome{Outcome: protocol.Silent, Reason: reason, Targets: []string{f.From.Identity}})
			continue
		case t.lacksPieces(f):
			f.ack = ""
			continue
		case answers:
			settled[t], n.Results[f.result.Outcome] = true, append(n.Results[f.result.Outcome], f.From.Identity)
		default:
			settled[t], n.Refusals[f.result.Outcome] = false, append(n.Refusals[f.result.Outcome], f.From.Identity)
		}
		batch = append(binary.BigEndian.AppendUint32(batch, uint32(len(f.envelope))), f.envelope...)
	}
	if err := write(); err != nil || len(settled) == 0 {
		return err
	}
	return s.add(ctx, j, n)
}

func (t *target) lacksPieces(final *heldFrame) bool {
	for seq := final.Seq - final.result.Pieces; seq < final.Seq; seq++ {
		if !t.pieces[seq] {
			return true
		}
	}
	return false
}

// splitBatch appends the envelopes of a batch, where each follows its length.
func splitBatch(frames [][]byte, batch []byte) ([][]byte, error) {
	for len(batch) > 0 {
		if len(batch) < 4 || int64(binary.BigEndian.Uint32(batch)) > int64(len(batch)-4) {
			return nil, errors.New("the job's stored replies are damaged")
		}
		end := 4 + int(binary.BigEndian.Uint32(batch))
		frames, batch = append(frames, batch[4:end]), batch[end:]
	}
	return frames, nil
}
