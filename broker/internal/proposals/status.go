package proposals

import (
	"context"
	"errors"
	"sync"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// Status answers [protocol.OpProposalStatus].
func (s *Service) Status(
	ctx context.Context, _ protocol.Peer, q protocol.ProposalQuery,
) (protocol.ProposalStatus, error) {
	if !protocol.ValidID(q.ID) {
		return protocol.ProposalStatus{}, notFound(q.ID)
	}
	read := s.statuses.join(ctx, q.ID)
	select {
	case <-read.done:
		return read.status, read.err
	case <-ctx.Done():
		return protocol.ProposalStatus{}, ctx.Err()
	}
}

// CheckOpen returns an error if a proposal is unknown, has been ended, or has expired. Otherwise it
// returns the rejections that each node must judge.
func (s *Service) CheckOpen(ctx context.Context, id string) (rejections [][]byte, err error) {
	e, err := s.records.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound(id)
	}
	if err != nil {
		return nil, err
	}
	return e.Value.status().Rejections, e.Value.checkOpen()
}

func (s *Service) readStatus(ctx context.Context, id string) (protocol.ProposalStatus, error) {
	e, err := s.records.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		err = notFound(id)
	}
	if err != nil {
		return protocol.ProposalStatus{}, err
	}
	return e.Value.status(), nil
}

// A statusReader lets the nodes of a call share reads of the store. A question never joins a read
// that has begun, so its answer includes every withdrawal that any broker had confirmed by then.
type statusReader struct {
	read func(ctx context.Context, id string) (protocol.ProposalStatus, error)

	mu sync.Mutex
	// waiting has an entry for each proposal that is being read. Its value is the read that comes
	// next, or nil.
	waiting map[string]*statusRead
}

type statusRead struct {
	done   chan struct{}
	status protocol.ProposalStatus
	err    error
}

func (r *statusReader) join(ctx context.Context, id string) *statusRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	next, reading := r.waiting[id]
	if next == nil {
		next = &statusRead{done: make(chan struct{})}
		r.waiting[id] = next
	}
	if !reading {
		// The reads serve other questions too, and the store limits their time.
		go r.serve(context.WithoutCancel(ctx), id)
	}
	return next
}

// serve makes the reads of one proposal until none is waiting.
func (r *statusReader) serve(ctx context.Context, id string) {
	for read := r.take(id); read != nil; read = r.take(id) {
		read.status, read.err = r.read(ctx, id)
		close(read.done)
	}
}

func (r *statusReader) take(id string) *statusRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	read := r.waiting[id]
	r.waiting[id] = nil
	if read == nil {
		delete(r.waiting, id)
	}
	return read
}
