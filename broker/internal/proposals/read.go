package proposals

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// A page of a listing ends at whichever of these it reaches first.
const (
	pageEntries = 100
	pageBytes   = 2 << 20
)

func (s *Service) envelope(ctx context.Context, id string) ([]byte, error) {
	e, err := s.envelopes.GetFixed(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound(id)
	}
	return e.Value, err
}

func (s *Service) load(ctx context.Context, id string) (stored protocol.StoredProposal, err error) {
	e, err := s.records.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		s.index.forget(id) // Another broker has dropped it.
		return stored, notFound(id)
	}
	if err != nil {
		return stored, err
	}
	stored.Runs, stored.Ended = e.Value.Runs, e.Value.ended()
	for _, d := range e.Value.Decisions {
		stored.Decisions = append(stored.Decisions, d.Envelope)
	}
	stored.Proposal, err = s.envelope(ctx, id)
	return stored, err
}

// Get answers [protocol.OpProposalGet].
func (s *Service) Get(ctx context.Context, _ protocol.Peer, q protocol.ProposalQuery) (protocol.StoredProposal, error) {
	if protocol.ValidID(q.ID) {
		return s.load(ctx, q.ID)
	}
	all, err := s.index.current(ctx)
	all = slices.DeleteFunc(all, func(e indexEntry) bool { return !strings.HasPrefix(e.id, q.ID) })
	switch {
	case err != nil:
		return protocol.StoredProposal{}, err
	case len(all) == 0:
		return protocol.StoredProposal{}, notFound(q.ID)
	case len(all) > 1:
		return protocol.StoredProposal{}, fmt.Errorf("the ids of %d proposals start with %.40q", len(all), q.ID)
	}
	return s.load(ctx, all[0].id)
}

// List answers [protocol.OpProposalList].
func (s *Service) List(
	ctx context.Context, _ protocol.Peer, q protocol.ProposalListQuery,
) (page protocol.ProposalPage, err error) {
	all, err := s.index.current(ctx)
	if err != nil {
		return page, err
	}
	now, size, last := time.Now(), int64(0), ""
	for _, e := range slices.Backward(all) {
		if q.Cursor != "" && e.position >= q.Cursor || q.Open && !e.isOpen(now) {
			continue
		}
		if len(page.Proposals) >= min(max(q.Limit, 1), pageEntries) || size >= pageBytes {
			page.Cursor = last
			break
		}
		stored, err := s.load(ctx, e.id)
		if protocol.IsRefusal(err, protocol.CodeNotFound) {
			continue // It is being stored or dropped.
		}
		if err != nil {
			return page, err
		}
		page.Proposals, size, last = append(page.Proposals, stored), size+e.size, e.position
	}
	return page, nil
}
