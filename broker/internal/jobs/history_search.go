package jobs

import (
	"context"
	"slices"
	"strings"

	"example.org/muster/broker/internal/history"
	"example.org/muster/internal/wire/protocol"
)

// A prefix of an id that is shorter than shortestPrefix fits so many entries that most of the history
// would be read.
const shortestPrefix = 4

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
	return view.Search(ctx, q, s.visibleOwner(from), fresh)
}

// countEntries answers the console's chart of activity.
func (s *Service) countEntries(
	ctx context.Context, from protocol.Peer, q protocol.ActivityQuery,
) (protocol.Activity, error) {
	view, fresh, err := s.presentHistory(ctx)
	if err != nil {
		return protocol.Activity{}, err
	}
	return view.Count(ctx, q, s.visibleOwner(from), fresh)
}

// visibleOwner returns the owner whose entries a caller may see, or "" for everyone's.
func (s *Service) visibleOwner(from protocol.Peer) string {
	if s.MayReadAll(from.Name) {
		return ""
	}
	return from.Name
}

// getEntry returns the one job, run or step in the history whose id starts with a prefix.
func (s *Service) getEntry(ctx context.Context, from protocol.Peer, q protocol.JobID) (protocol.HistoryItem, error) {
	prefix := strings.ToLower(q.ID)
	if len(prefix) < shortestPrefix {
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
	found := s.visibleWithID(from, prefix, slices.Concat(fresh, stored))
	switch len(found) {
	case 0:
		return protocol.HistoryItem{}, notFound(q.ID)
	case 1:
		return found[0].Whole(), nil
	}
	return protocol.HistoryItem{}, errAmbiguous(len(found), prefix)
}

// visibleWithID returns the entries and steps that a caller may see, and whose ids start with a prefix.
// Of two entries with one id, the first counts.
func (s *Service) visibleWithID(from protocol.Peer, prefix string, entries []*history.Entry) (found []*history.Entry) {
	seen := map[string]bool{}
	for _, e := range entries {
		if !seen[e.ID] && (e.Owner == from.Name || s.MayReadAll(from.Name)) {
			found = append(found, e.WithID(prefix)...)
		}
		seen[e.ID] = true
	}
	return found
}

// checkUniqueInHistory returns an error if the prefix of a record's id also fits a job whose record was
// dropped. The caller may have taken it from that job's line, and must not retry or cancel another job.
func (s *Service) checkUniqueInHistory(ctx context.Context, from protocol.Peer, prefix, id string) error {
	if len(prefix) < shortestPrefix {
		return nil
	}
	view, err := s.history.View(ctx)
	if err != nil {
		return err
	}
	stored, err := view.Find(ctx, prefix)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(s.visibleWithID(from, prefix, stored), func(e *history.Entry) bool { return e.ID == id })
	if len(others) > 0 {
		return errAmbiguous(len(others)+1, prefix)
	}
	return nil
}
