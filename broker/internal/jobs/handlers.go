package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// maxListed bounds a listing, which reads each of its jobs from the store.
	maxListed = 1000
	pageSize  = 2 << 20
	// maxWait keeps a wait within what a time.Duration holds.
	maxWait = int64(366 * 24 * time.Hour / time.Millisecond)
)

// Serve registers the service's handlers.
func (s *Service) Serve(m *bus.Mux) {
	bus.Handle(m, protocol.KindCaller, protocol.OpJobOpen, protocol.MaxJobOpen, s.open)
	bus.Handle(m, protocol.KindCaller, protocol.OpJobNote, protocol.MaxJobOpen, s.note)
	bus.Handle(m, protocol.KindCaller, protocol.OpJobList, bus.SmallQuestion, s.summaries)
	bus.Handle(m, protocol.KindCaller, protocol.OpJobGet, bus.SmallQuestion, s.get)
	bus.Handle(m, protocol.KindCaller, protocol.OpJobReplies, bus.SmallQuestion, s.replies)
	bus.Handle(m, protocol.KindCaller, protocol.OpJobCancel, bus.SmallQuestion, s.cancel)
}

func (s *Service) open(ctx context.Context, from protocol.Peer, q protocol.JobOpen) (none protocol.None, err error) {
	first := note{
		At:       protocol.At(time.Now()),
		Outcomes: q.Note.Outcomes,
		Wait:     min(q.Note.Wait, maxWait),
		Closed:   q.Note.Closed,
	}
	r, err := newRecord(header{Owner: from.Name, Request: q.Request, Targets: q.Targets, Options: q.Options, Note: first})
	if err == nil && q.Note.Queue != nil {
		_, err = r.parseQueue(q.Note.Queue)
	}
	if err != nil {
		return none, err
	}
	errNotOwner := &protocol.Refusal{Code: protocol.CodeForbidden, Message: "that job is another caller's"}
	if r.contents.Call.Inbox != from.Name {
		return none, errNotOwner
	}

	j, release := s.lockJob(r.contents.Call.ID)
	defer release()
	switch err := s.refresh(ctx, j); {
	case errors.Is(err, store.ErrNotFound):
		value, _ := json.Marshal(r.header) // Strings and numbers always encode.
		if j.cursor, err = s.write(ctx, indexEntry{j.id, from.Name, first.At}.key(), value); err != nil {
			return none, err
		}
		j.record = r
		s.announce("started", r)
		if q.Note.Queue == nil && r.finished(time.Now()) {
			s.announce("finished", r)
		}
	case err != nil:
		return none, err
	case j.record.Owner != from.Name:
		return none, errNotOwner
	}
	if q.Note.Queue != nil {
		return none, s.enqueue(ctx, j, note{Queue: q.Note.Queue})
	}
	return none, nil
}

func notFound(id string) error {
	return &protocol.Refusal{
		Code:    protocol.CodeNotFound,
		Message: fmt.Sprintf("no job that you may see has the id %.40q; `mco jobs list` shows them", id),
	}
}

// withJob locks and refreshes a job that the peer may see, and calls do with it.
func (s *Service) withJob(ctx context.Context, from protocol.Peer, id string, do func(*job) error) error {
	if !protocol.ValidID(id) {
		return notFound(id)
	}
	j, release := s.lockJob(id)
	defer release()
	switch err := s.refresh(ctx, j); {
	case errors.Is(err, store.ErrNotFound), err == nil && j.record.Owner != from.Name && !s.IsAdmin(from.Name):
		return notFound(id)
	case err != nil:
		return err
	}
	return do(j)
}

// withJobByPrefix is withJob for an id or a unique prefix of one. It first waits
// until the replies received so far are stored.
func (s *Service) withJobByPrefix(ctx context.Context, from protocol.Peer, id string, do func(*job) error) error {
	id = strings.ToLower(id)
	if id != "" && !protocol.ValidID(id) {
		all, err := s.visible(ctx, from)
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(l indexEntry) bool { return !strings.HasPrefix(l.id, id) })
		switch len(all) {
		case 0:
			return notFound(id)
		case 1:
			id = all[0].id
		default:
			return fmt.Errorf("the ids of %d jobs start with %s; give more of it", len(all), id)
		}
	}
	s.flushCluster(ctx, id)
	return s.withJob(ctx, from, id, do)
}

func (s *Service) note(
	ctx context.Context, from protocol.Peer, q protocol.JobNote,
) (state protocol.JobState, err error) {
	err = s.withJob(ctx, from, q.ID, func(j *job) (err error) {
		n := note{Outcomes: q.Outcomes, Queue: q.Queue, Wait: min(q.Wait, maxWait)}
		switch {
		case n.Queue != nil:
			err = s.enqueue(ctx, j, n)
		case len(n.Outcomes) > 0 || n.Wait > 0:
			err = s.appendNote(ctx, j, n)
		}
		state.CancelledBy = j.record.cancelledBy
		return err
	})
	if err == nil && q.Closed {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.spawn(func() { s.closeLater(q.ID) })
	}
	return state, err
}

// closeLater marks a job as closed in the background, so that the client does not
// wait for the write. Most jobs need no write at all, because their last replies
// complete them. If the write fails, the job ends when its wait expires.
func (s *Service) closeLater(id string) {
	if !retry.Sleep(s.ctx, 2*batchInterval) {
		return
	}
	s.flushCluster(s.ctx, id)
	j, release := s.lockJob(id)
	defer release()
	if s.refresh(s.ctx, j) != nil {
		return
	}
	if running, _ := j.record.unfinished(time.Now()); running > 0 {
		_ = s.appendNote(s.ctx, j, note{Closed: true})
	}
}

func (s *Service) get(ctx context.Context, from protocol.Peer, q protocol.JobID) (out protocol.JobRecord, err error) {
	err = s.withJobByPrefix(ctx, from, q.ID, func(j *job) error {
		out = j.record.export(time.Now())
		return nil
	})
	return out, err
}

func (s *Service) cancel(
	ctx context.Context, from protocol.Peer, q protocol.JobID,
) (out protocol.JobRecord, err error) {
	err = s.withJobByPrefix(ctx, from, q.ID, func(j *job) error {
		if j.record.cancelledBy == "" && !j.record.finished(time.Now()) {
			if err := s.appendNote(ctx, j, note{Cancel: from.Name}); err != nil {
				return err
			}
			s.announce("cancelled", j.record)
		}
		out = j.record.export(time.Now())
		return nil
	})
	return out, err
}

func (s *Service) replies(
	ctx context.Context, from protocol.Peer, q protocol.JobRepliesQuery,
) (page protocol.JobReplies, err error) {
	if err := s.withJobByPrefix(ctx, from, q.ID, func(j *job) error { q.ID = j.id; return nil }); err != nil {
		return page, err
	}
	page.Cursor = q.Cursor
	size := 0
	for e, err := range s.log.Scan(ctx, q.ID+".frames.*", q.Cursor) {
		if err == nil {
			page.Frames, err = splitBatch(page.Frames, e.Value)
		}
		if err != nil {
			return page, err
		}
		page.Cursor = e.Revision
		size += len(e.Value)
		if size >= pageSize {
			break
		}
	}
	return page, nil
}
