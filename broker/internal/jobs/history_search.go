package jobs

import (
	"context"
	"slices"
	"strings"

	"example.org/muster/broker/internal/history"
	"example.org/muster/internal/wire/protocol"
)

// presentHistory returns the stored history, and the entries that have changed since it was written.
func (s *Service) presentHistory(ctx context.Context) (*history.View, []*history.Entry, error) {
	s.flushCluster(ctx, "")
	view, err := s.history.View(ctx)
	if err != nil {
		return nil, nil, err
	}
	c, err := s.changesSince(ctx, view, maxChanges)
	if err != nil {
		return nil, nil, err
	}
	if c.partial {
		signal(s.behind)
		return nil, nil, &protocol.Refusal{
			Code: protocol.CodeBusy, Message: "the broker is still adding its jobs to the history; try again soon",
		}
	}
	fresh, err := s.entries(ctx, view, c.ids)
	return view, fresh, err
}

// search answers `mco jobs list`.
func (s *Service) search(
	ctx context.Context, from protocol.Peer, q protocol.HistoryQuery,
) (protocol.HistoryPage, error) {
	view, fresh, err := s.presentHistory(ctx)
	if err != nil {
		return protocol.HistoryPage{}, err
	}
	owner := from.Name
	if s.MayReadAll(from.Name) {
		owner = ""
	}
	return view.Search(ctx, q, owner, fresh)
}

// getEntry returns the one job, run or step in the history whose id starts with a prefix.
func (s *Service) getEntry(ctx context.Context, from protocol.Peer, q protocol.JobID) (protocol.HistoryItem, error) {
	// A shorter prefix fits so many entries that most of the history would be read.
	const shortest = 4
	prefix := strings.ToLower(q.ID)
	if len(prefix) < shortest {
		return protocol.HistoryItem{}, notFound(q.ID)
	}
	view, fresh, err := s.presentHistory(ctx)
	if err != nil {
		return protocol.HistoryItem{}, err
	}
	stored, err := view.Find(ctx, prefix)
	if err != nil {
		return protocol.HistoryItem{}, err
	}
	var found []*history.Entry
	seen := map[string]bool{}
	for _, e := range slices.Concat(fresh, stored) {
		if !seen[e.ID] && (e.Owner == from.Name || s.MayReadAll(from.Name)) {
			found = append(found, e.WithID(prefix)...)
		}
		seen[e.ID] = true
	}
	switch len(found) {
	case 0:
		return protocol.HistoryItem{}, notFound(q.ID)
	case 1:
		return found[0].Whole(), nil
	}
	return protocol.HistoryItem{}, errAmbiguous(len(found), prefix)
}
