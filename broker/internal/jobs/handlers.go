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
	bus.Handle(m, protocol.KindCaller, protocol.OpHistorySearch, bus.SmallQuestion, s.search)
	bus.Handle(m, protocol.KindCaller, protocol.OpHistoryGet, bus.SmallQuestion, s.getEntry)
	bus.Handle(m, protocol.KindCaller, protocol.OpHistoryCount, bus.SmallQuestion, s.countEntries)
	bus.Handle(m, protocol.KindCaller, protocol.OpRunWrite, protocol.MaxJobOpen, s.writeRun)
	bus.Handle(m, protocol.KindCaller, protocol.OpRunGet, bus.SmallQuestion, s.getRun)
	bus.Handle(m, protocol.KindCaller, protocol.OpRunJobs, bus.SmallQuestion, s.runJobs)
	bus.Handle(m, protocol.KindCaller, protocol.OpRunCancel, bus.SmallQuestion, s.cancelRun)
}

func (s *Service) open(ctx context.Context, from protocol.Peer, q protocol.JobOpen) (protocol.JobOpened, error) {
	first := note{
		At:       protocol.At(time.Now()),
		Outcomes: q.Note.Outcomes,
		Wait:     min(q.Note.Wait, maxWait),
		Closed:   q.Note.Closed,
		Confirms: q.Note.Confirms,
	}
	r, err := newRecord(header{
		Owner: from.Name, Request: q.Request, Targets: q.Targets, Options: q.Options, Note: first,
		Tracked: q.Tracked, Provisional: q.Provisional,
	})
	if err == nil && q.Note.Queue != nil {
		_, err = r.parseQueue(q.Note.Queue)
	}
	if err == nil && r.run != "" {
		r.Note.Cancel, err = s.whoStopped(ctx, r)
		r.cancelledBy = r.Note.Cancel
	}
	if err == nil {
		err = s.storeHeader(ctx, r, q.Note.Queue)
	}
	if err != nil {
		return protocol.JobOpened{}, err
	}
	prompt := isPrompt(q.Asked.Time(), first.At.Time(), time.Now())
	return protocol.JobOpened{
		Tracks:    true,
		Delivers:  r.contents.Call.Detached && s.peersDeliver(ctx),
		Confirmed: prompt && s.confirm(ctx, from, r.contents.Call.ID, first.Wait),
	}, nil
}

func errNotOwner() error {
	return &protocol.Refusal{Code: protocol.CodeForbidden, Message: "that job is another caller's"}
}

// storeHeader starts a job's log, unless it exists. queue may be nil.
func (s *Service) storeHeader(ctx context.Context, r *record, queue *protocol.JobQueue) error {
	if r.contents.Call.Inbox != r.Owner {
		return errNotOwner()
	}
	j, release := s.lockJob(r.contents.Call.ID)
	defer release()
	switch err := s.refresh(ctx, j); {
	case errors.Is(err, store.ErrNotFound):
		value, _ := json.Marshal(r.header) // Strings and numbers always encode.
		index := indexEntry{id: j.id, owner: r.Owner, started: r.Note.At, run: r.run}
		if j.cursor, err = s.write(ctx, index.key(), value); err != nil {
			return err
		}
		j.record = r
		s.announce("started", r)
		if queue == nil && r.finishedInLog() {
			s.announce("finished", r)
		}
	case err != nil:
		return err
	case j.record.Owner != r.Owner:
		return errNotOwner()
	}
	if queue != nil {
		return s.enqueue(ctx, j, note{Queue: queue})
	}
	return nil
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
	case errors.Is(err, store.ErrNotFound), err == nil && !s.maySee(ctx, from, j.record):
		return notFound(id)
	case err != nil:
		return err
	}
	return do(j)
}

// completeID returns the id of the one job or run that starts with a prefix.
func (s *Service) completeID(ctx context.Context, from protocol.Peer, prefix string) (string, error) {
	prefix = strings.ToLower(prefix)
	if prefix == "" || protocol.ValidID(prefix) {
		return prefix, nil
	}
	all, err := s.visible(ctx, from)
	if err != nil {
		return "", err
	}
	all = slices.DeleteFunc(all, func(l indexEntry) bool { return !strings.HasPrefix(l.id, prefix) })
	switch len(all) {
	case 0:
		return "", notFound(prefix)
	case 1:
		return all[0].id, s.checkUniqueInHistory(ctx, from, prefix, all[0].id)
	}
	return "", errAmbiguous(len(all), prefix)
}

func errAmbiguous(jobs int, prefix string) error {
	return fmt.Errorf("the ids of %d jobs start with %s; give more of it", jobs, prefix)
}

// withJobByPrefix is withJob for an id or a unique prefix of one. It first waits
// until the replies received so far are stored.
func (s *Service) withJobByPrefix(ctx context.Context, from protocol.Peer, id string, do func(*job) error) error {
	id, err := s.completeID(ctx, from, id)
	if err != nil {
		return err
	}
	s.flushCluster(ctx, id)
	return s.withJob(ctx, from, id, func(j *job) error {
		if j.record.hidden(time.Now()) {
			return notFound(id)
		}
		if s.droppedElsewhere(ctx, j) {
			j.record, j.cursor = nil, 0
			return notFound(id)
		}
		s.abandonIfLapsed(ctx, j)
		return do(j)
	})
}

func (s *Service) get(ctx context.Context, from protocol.Peer, q protocol.JobID) (out protocol.JobRecord, err error) {
	err = s.withJobByPrefix(ctx, from, q.ID, func(j *job) error {
		out = j.record.export(time.Now())
		out.AwaitsOutput = s.awaitsOutput(j)
		return nil
	})
	return out, err
}

func (s *Service) cancel(
	ctx context.Context, from protocol.Peer, q protocol.JobID,
) (out protocol.JobRecord, err error) {
	err = s.withJobByPrefix(ctx, from, q.ID, func(j *job) error {
		if !s.mayChange(ctx, from, j.record) {
			return protocol.ReadOnlyRefusal(from.Name, "job "+j.id, j.record.Owner)
		}
		if err := s.cancelJob(ctx, j, from.Name); err != nil {
			return err
		}
		out = j.record.export(time.Now())
		return nil
	})
	return out, err
}

// cancelJob cancels a job, unless it is cancelled or finished already.
func (s *Service) cancelJob(ctx context.Context, j *job, by string) error {
	if j.record.cancelledBy != "" || j.record.finished(time.Now()) {
		return nil
	}
	if err := s.appendNote(ctx, j, note{Cancel: by}); err != nil {
		return err
	}
	s.announce("cancelled", j.record)
	return nil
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
		var frames [][]byte
		if err == nil {
			frames, err = splitBatch(nil, e.Value)
		}
		if err != nil {
			return page, err
		}
		page.Cursor = e.Revision
		for _, frame := range frames {
			if len(q.Senders) == 0 || isFromOneOf(frame, q.Senders) {
				page.Frames = append(page.Frames, frame)
				size += len(frame)
			}
		}
		if size >= pageSize {
			break
		}
	}
	return page, nil
}

func isFromOneOf(envelope []byte, senders []string) bool {
	frame, err := protocol.DecodeFrame(envelope)
	return err == nil && slices.Contains(senders, frame.From.Identity)
}
