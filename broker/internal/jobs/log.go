package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

var errDamaged = errors.New("the job's record is damaged")

// refresh reads what was added to a job's log, or returns store.ErrNotFound.
func (s *Service) refresh(ctx context.Context, j *job) error {
	if j.record == nil {
		for e, err := range s.log.Scan(ctx, j.id+".open.>", 0) {
			if err != nil {
				return err
			}
			var o header
			if err := json.Unmarshal(e.Value, &o); err != nil {
				return fmt.Errorf("%w: %w", errDamaged, err)
			}
			if j.record, err = newRecord(o); err != nil {
				return fmt.Errorf("%w: %w", errDamaged, err)
			}
			j.cursor = e.Revision
			break
		}
	}
	if j.record == nil {
		return store.ErrNotFound
	}
	for e, err := range s.log.Scan(ctx, j.id+".note.*", j.cursor) {
		if err != nil {
			return err
		}
		var n note
		if err := json.Unmarshal(e.Value, &n); err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		s.applyNote(j, e.Key, &n)
		j.cursor = e.Revision
	}
	return nil
}

func (s *Service) write(ctx context.Context, key string, value []byte) (uint64, error) {
	s.countWrite(len(value))
	return s.log.Put(ctx, key, value)
}

// countWrite starts a sweep once enough has been written since the last.
func (s *Service) countWrite(size int) {
	if s.written.Add(int64(size)) > s.MaxSize/16 {
		signal(s.sweep)
	}
}

func entryKey(id, kind string) string { return id + "." + kind + "." + protocol.NewID()[:16] }

// appendNote appends a note to the log of an existing job, and updates the job's
// record.
func (s *Service) appendNote(ctx context.Context, j *job, n note) error {
	n.At = protocol.At(time.Now())
	value, _ := json.Marshal(n) // Strings and numbers always encode.
	key := entryKey(j.id, "note")
	if j.unread == nil {
		j.unread = map[string]bool{}
	}
	j.unread[key] = true // A write that fails may be stored all the same.
	if _, err := s.write(ctx, key, value); err != nil {
		return err
	}
	return s.refresh(ctx, j)
}
