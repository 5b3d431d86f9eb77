package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// An indexEntry is the information in the key of a job's header, or in the key that lists a run.
// It lets them be listed without reading their values.
type indexEntry struct {
	id, owner string
	started   protocol.Millis
	isRun     bool
	run       string // The run that a job is part of, if any.
}

func (l indexEntry) key() string {
	parts := []string{l.id, "open", protocol.Token(l.owner), strconv.FormatInt(int64(l.started), 10)}
	if l.isRun {
		parts[1] = "run"
	}
	if l.run != "" {
		parts = append(parts, l.run)
	}
	return strings.Join(parts, ".")
}

// list returns the jobs and runs of one owner, or of "*" for all, oldest first.
func (s *Service) list(ctx context.Context, owner string) ([]indexEntry, error) {
	// No other key of the log has more than three parts.
	return s.listKeys(ctx, "*.*."+protocol.Token(owner)+".>")
}

func (s *Service) listKeys(ctx context.Context, pattern string) ([]indexEntry, error) {
	keys, err := s.log.Keys(ctx, pattern)
	if err != nil {
		return nil, err
	}
	all := make([]indexEntry, 0, len(keys))
	for _, key := range keys {
		parts := strings.Split(key, ".")
		if parts[1] != "open" && parts[1] != "run" {
			continue
		}
		started, err := strconv.ParseInt(parts[3], 10, 64)
		if err != nil {
			return nil, errors.New("the job store has a damaged key: " + key)
		}
		all = append(all, indexEntry{
			id: parts[0], owner: protocol.Name(parts[2]), started: protocol.Millis(started),
			isRun: parts[1] == "run", run: strings.Join(parts[4:], "."),
		})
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

// summaries lists the newest jobs that have records.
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
	all = collapseRuns(all, q.Runs)
	newest := all[max(0, len(all)-q.Limit):]
	slices.Reverse(newest)
	summaries := make([]protocol.JobSummary, len(newest))
	ids := make([]string, len(newest))
	for i, l := range newest {
		ids[i] = l.id
		if !l.isRun {
			continue
		}
		r, err := s.loadRun(ctx, l.id)
		if err == nil {
			summaries[i] = s.runSummary(r)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	err = s.eachJob(ctx, ids, func(i int, j *job) error {
		summaries[i] = j.record.summary(time.Now())
		return nil
	})
	return slices.DeleteFunc(summaries, func(s protocol.JobSummary) bool { return s.ID == "" }), err
}

// visible lists the jobs that a caller may see.
func (s *Service) visible(ctx context.Context, from protocol.Peer) ([]indexEntry, error) {
	if s.MayReadAll(from.Name) {
		return s.list(ctx, "*")
	}
	return s.list(ctx, from.Name)
}
