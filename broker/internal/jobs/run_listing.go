package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

func (s *Service) runSummary(r *run) protocol.JobSummary {
	summary := protocol.JobSummary{
		ID: r.id, Owner: r.Owner, Caller: r.Caller, Agent: "playbook", Action: r.Playbook, Started: r.Started,
		Outcomes: r.Outcomes, JobState: r.JobState,
		Run: &protocol.RunSummary{State: s.runState(r), Holder: r.Holder, Heard: r.Heard},
	}
	for _, n := range r.Outcomes {
		summary.Targets += n
	}
	return summary
}

func (s *Service) runByPrefix(ctx context.Context, from protocol.Peer, prefix string) (*run, error) {
	id, err := s.completeID(ctx, from, prefix)
	if err != nil {
		return nil, err
	}
	return s.visibleRun(ctx, from, id)
}

func (s *Service) getRun(ctx context.Context, from protocol.Peer, q protocol.RunQuery) (protocol.RunRecord, error) {
	r, err := s.runByPrefix(ctx, from, q.ID)
	if err != nil {
		return protocol.RunRecord{}, err
	}
	page := protocol.RunRecord{JobSummary: s.runSummary(r), Cursor: q.Cursor}
	if q.SummaryOnly {
		return page, nil
	}
	size := 0
	for e, err := range s.log.Scan(ctx, r.id+".entry.*", q.Cursor) {
		if err != nil {
			return page, err
		}
		page.Entries, page.Cursor = append(page.Entries, e.Value), e.Revision
		size += len(e.Value)
		if size >= pageSize {
			break
		}
	}
	return page, nil
}

// jobsOf returns the ids of a run's jobs, oldest first.
func (s *Service) jobsOf(ctx context.Context, r *run) ([]string, error) {
	listed, err := s.listKeys(ctx, "*.open.*.*."+r.id)
	ids := make([]string, len(listed))
	for i, l := range listed {
		ids[i] = l.id
	}
	return ids, err
}

// eachJob reads jobs from the store, and calls do with several at once. It leaves out those that
// are gone or hidden. The jobs are not cached, so that a long list does not fill memory.
func (s *Service) eachJob(ctx context.Context, ids []string, do func(i int, j *job) error) error {
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(8) // Each mostly waits for the store's leader.
	for i, id := range ids {
		readers.Go(func() error {
			j := &job{id: id}
			err := s.refresh(ctx, j)
			if errors.Is(err, store.ErrNotFound) || err == nil && j.record.hidden(time.Now()) {
				return nil
			}
			if err != nil {
				return err
			}
			s.abandonIfLapsed(ctx, j)
			return do(i, j)
		})
	}
	return readers.Wait()
}

func (s *Service) runJobs(ctx context.Context, from protocol.Peer, q protocol.RunJobsQuery) ([]protocol.RunJob, error) {
	r, err := s.visibleRun(ctx, from, q.ID)
	if err != nil {
		return nil, err
	}
	ids, err := s.jobsOf(ctx, r)
	if err != nil {
		return nil, err
	}
	if len(q.Only) > 0 {
		ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(q.Only, id) })
	}
	s.flushCluster(ctx, "")
	jobs := make([]protocol.RunJob, len(ids))
	err = s.eachJob(ctx, ids, func(i int, j *job) error {
		job, now := j.record, time.Now()
		// A job whose attempt has been replaced must send nothing more, whatever its own lease says.
		if job.step.Attempt != r.Attempt && !job.closed && !job.abandoned && job.anyTarget(job.unsent) {
			if err := s.appendNote(ctx, j, note{Abandon: job.heard}); err != nil {
				return err
			}
		}
		jobs[i] = protocol.RunJob{
			ID: j.id, RunPlace: job.step.RunPlace, Cleanup: job.step.Cleanup,
			Running: !job.finished(now), Active: !job.ended(now),
		}
		return nil
	})
	return slices.DeleteFunc(jobs, func(j protocol.RunJob) bool { return j.ID == "" }), err
}

// maySee reports whether a peer may read a job. The owner of a run may read the jobs of an
// administrator who resumed it.
func (s *Service) maySee(ctx context.Context, from protocol.Peer, job *record) bool {
	return s.MayReadAll(from.Name) || s.mayChange(ctx, from, job)
}

// mayChange reports whether a peer may cancel a job.
func (s *Service) mayChange(ctx context.Context, from protocol.Peer, job *record) bool {
	if job.Owner == from.Name || s.IsAdmin(from.Name) {
		return true
	}
	r, err := s.loadRun(ctx, job.run)
	return err == nil && r.Owner == from.Name
}

// collapseRuns returns a listing with each run in place of its jobs, or else with no runs.
func collapseRuns(all []indexEntry, showRuns bool) []indexEntry {
	runs := map[string]bool{}
	for _, l := range all {
		if l.isRun {
			runs[l.id] = true
		}
	}
	return slices.DeleteFunc(all, func(l indexEntry) bool { return showRuns && runs[l.run] || !showRuns && l.isRun })
}
