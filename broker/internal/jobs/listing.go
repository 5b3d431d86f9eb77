package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// An indexEntry is the information in the key of a job's header. It lets jobs be
// listed without reading their values.
type indexEntry struct {
	id, owner string
	started   protocol.Millis
}

func (l indexEntry) key() string {
	return l.id + ".open." + protocol.Token(l.owner) + "." + strconv.FormatInt(int64(l.started), 10)
}

// list returns the jobs of one owner, or of "*" for all, oldest first.
func (s *Service) list(ctx context.Context, owner string) ([]indexEntry, error) {
	keys, err := s.log.Keys(ctx, "*.open."+protocol.Token(owner)+".*")
	if err != nil {
		return nil, err
	}
	all := make([]indexEntry, 0, len(keys))
	for _, key := range keys {
		parts := strings.Split(key, ".")
		started, err := strconv.ParseInt(parts[3], 10, 64)
		if err != nil {
			return nil, errors.New("the job store has a damaged key: " + key)
		}
		all = append(all, indexEntry{parts[0], protocol.Name(parts[2]), protocol.Millis(started)})
	}
	slices.SortFunc(all,
		func(a, b indexEntry) int { return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.id, b.id)) })
	// A job that was opened on two brokers at once has two headers.
	seen := make(map[string]bool, len(all))
	return slices.DeleteFunc(all, func(l indexEntry) bool {
		twice := seen[l.id]
		seen[l.id] = true
		return twice
	}), nil
}

// summaries answers `mco jobs list`.
func (s *Service) summaries(
	ctx context.Context, from protocol.Peer, q protocol.JobListQuery,
) ([]protocol.JobSummary, error) {
	all, err := s.visible(ctx, from)
	if err != nil {
		return nil, err
	}
	s.flushCluster(ctx, "")
	if q.Limit <= 0 || q.Limit > maxListed {
		q.Limit = maxListed
	}
	newest := all[max(0, len(all)-q.Limit):]
	slices.Reverse(newest)
	summaries := make([]protocol.JobSummary, len(newest))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(8) // Each mostly waits for the store's leader.
	for i, l := range newest {
		readers.Go(func() error {
			j := &job{id: l.id} // The job is not cached, so that a long list does not fill memory.
			switch err := s.refresh(ctx, j); {
			case errors.Is(err, store.ErrNotFound):
			case err != nil:
				return err
			case !j.record.hidden(time.Now()):
				s.abandonIfLapsed(ctx, j)
				summaries[i] = j.record.summary(time.Now())
			}
			return nil
		})
	}
	err = readers.Wait()
	return slices.DeleteFunc(summaries, func(s protocol.JobSummary) bool { return s.ID == "" }), err
}

// visible lists the jobs that a caller may see.
func (s *Service) visible(ctx context.Context, from protocol.Peer) ([]indexEntry, error) {
	if s.IsAdmin(from.Name) {
		return s.list(ctx, "*")
	}
	return s.list(ctx, from.Name)
}
