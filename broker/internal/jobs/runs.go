package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// runVersion is the version of a stored run's format.
const runVersion = 1

// A run is the state of a playbook's run. It is stored among the jobs, under ID.state. The key
// ID.run.OWNER.STARTED lists it, and its signed entries are under ID.entry.NUMBER.
type run struct {
	Version int    `json:"version"`
	Owner   string `json:"owner"`
	protocol.RunOpen
	protocol.RunStatus
	protocol.JobState
	Attempt string          `json:"attempt"`
	Started protocol.Millis `json:"started"`
	Heard   protocol.Millis `json:"heard"`
	// Lapsed is true from when the run is announced as abandoned until its next write.
	Lapsed bool `json:"lapsed,omitempty"`

	id       string
	revision uint64
}

func (s *Service) loadRun(ctx context.Context, id string) (*run, error) {
	if !protocol.ValidID(id) {
		return nil, store.ErrNotFound
	}
	e, err := s.log.Get(ctx, id+".state")
	if err != nil {
		return nil, err
	}
	r := &run{id: id, revision: e.Revision}
	err = json.Unmarshal(e.Value, r)
	switch {
	case r.Version > runVersion:
		return nil, fmt.Errorf("run %s: %w", id, store.ErrNewerFormat)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return r, nil
}

// visibleRun loads a run that the peer may see.
func (s *Service) visibleRun(ctx context.Context, from protocol.Peer, id string) (*run, error) {
	r, err := s.loadRun(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && r.Owner != from.Name && !s.MayReadAll(from.Name) {
		return nil, notFound(id)
	}
	return r, err
}

// checkRunChange returns a refusal unless the peer may cancel or resume the run.
func (s *Service) checkRunChange(from protocol.Peer, r *run) error {
	switch {
	case r.Owner == from.Name || s.IsAdmin(from.Name):
		return nil
	case s.MayReadAll(from.Name):
		return protocol.ReadOnlyRefusal(from.Name, "run "+r.id, r.Owner)
	}
	return notFound(r.id)
}

// saveRun fails with store.ErrConflict if the run was changed after it was loaded.
func (s *Service) saveRun(ctx context.Context, r *run) error {
	value, _ := json.Marshal(r) // Strings and numbers always encode.
	_, err := s.log.Update(ctx, r.id+".state", value, r.revision)
	return err
}

func (s *Service) runState(r *run) protocol.RunState {
	switch {
	case r.Ended && r.Stopped:
		return protocol.RunStopped
	case r.Ended:
		return protocol.RunFinished
	case time.Since(r.Heard.Time()) <= protocol.RunLease:
		return protocol.RunRunning
	// A client could not renew its lease while this broker was away.
	case time.Since(s.started) < protocol.JobLease/2 && r.Heard.Time().Before(s.started):
		return protocol.RunRunning
	}
	return protocol.RunAbandoned
}

func errTaken(r *run) error {
	return &protocol.Refusal{Code: protocol.CodeTaken, Message: fmt.Sprintf("run %s is held by %s", r.id, r.Holder)}
}

// writeRun stores an attempt's entry and status. Only one write can create the entry with a given
// number, so of two attempts that have read the same record, only one goes on.
func (s *Service) writeRun(ctx context.Context, from protocol.Peer, q protocol.RunWrite) (protocol.JobState, error) {
	const maxText = 1024
	badOpen := q.Begin != nil && (len(q.Entry) == 0 || len(q.Begin.Playbook+q.Begin.Caller+q.Begin.Holder) > maxText)
	if !protocol.ValidID(q.ID) || !protocol.ValidID(q.Attempt) || q.Number < 0 || badOpen {
		return protocol.JobState{}, errors.New("the run's id, attempt, entry or name is not valid")
	}
	// The status is in every listing, an administrator's too.
	status, _ := json.Marshal(q.Status) // Strings and numbers always encode.
	if len(status) > maxText {
		return protocol.JobState{}, errors.New("the run's status is too long")
	}
	for {
		r, err := s.runToWrite(ctx, from, &q)
		if err == nil && len(q.Entry) > 0 {
			err = s.storeEntry(ctx, r, &q)
		}
		if err != nil {
			return protocol.JobState{}, err
		}
		isNewAttempt := q.Begin != nil && r.Attempt != q.Attempt
		starts := isNewAttempt || r.Lapsed
		if isNewAttempt {
			r.Attempt, r.Holder, r.JobState = q.Attempt, q.Begin.Holder, protocol.JobState{}
		} else if r.Ended {
			return r.JobState, nil // A write that was delayed does not revive the attempt.
		}
		r.RunStatus, r.Heard, r.Lapsed = q.Status, protocol.At(time.Now()), false
		err = s.saveRun(ctx, r)
		if errors.Is(err, store.ErrConflict) {
			continue
		}
		if err == nil && starts {
			s.announceSummary("started", s.runSummary(r))
		}
		if err == nil && r.Ended {
			s.announceSummary("finished", s.runSummary(r))
		}
		if err == nil && q.Begin != nil && q.Number == 0 {
			_, err = s.write(ctx, indexEntry{id: r.id, owner: r.Owner, started: r.Started, isRun: true}.key(), []byte("{}"))
		}
		return r.JobState, err
	}
}

// runToWrite returns the run that a write may change, which is a new one for the first entry.
func (s *Service) runToWrite(ctx context.Context, from protocol.Peer, q *protocol.RunWrite) (*run, error) {
	r, err := s.loadRun(ctx, q.ID)
	switch {
	case errors.Is(err, store.ErrNotFound) && q.Begin != nil && q.Number == 0:
		return &run{Version: runVersion, id: q.ID, Owner: from.Name, RunOpen: *q.Begin, Started: protocol.At(time.Now())}, nil
	case errors.Is(err, store.ErrNotFound):
		return nil, notFound(q.ID)
	case err != nil:
		return nil, err
	}
	if err := s.checkRunChange(from, r); err != nil {
		return nil, err
	}
	if r.Attempt != q.Attempt && (q.Begin == nil || s.runState(r) == protocol.RunRunning) {
		return nil, errTaken(r)
	}
	return r, nil
}

func (s *Service) storeEntry(ctx context.Context, r *run, q *protocol.RunWrite) error {
	key := r.id + ".entry." + strconv.Itoa(q.Number)
	s.countWrite(len(q.Entry))
	_, err := s.log.Create(ctx, key, q.Entry)
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	stored, err := s.log.Get(ctx, key)
	if err == nil && !bytes.Equal(stored.Value, q.Entry) {
		return &protocol.Refusal{Code: protocol.CodeTaken, Message: "another process has just added to run " + r.id}
	}
	return err
}

// cancelRun marks a running attempt as cancelled, and cancels its jobs except those that clean up.
func (s *Service) cancelRun(ctx context.Context, from protocol.Peer, q protocol.JobID) (protocol.JobSummary, error) {
	r, err := s.runByPrefix(ctx, from, q.ID)
	if err == nil {
		err = s.checkRunChange(from, r)
	}
	for err == nil && r.CancelledBy == "" && !r.Ended {
		r.CancelledBy = from.Name
		err = s.saveRun(ctx, r)
		if err == nil {
			s.announceSummary("cancelled", s.runSummary(r))
		}
		if errors.Is(err, store.ErrConflict) {
			r, err = s.loadRun(ctx, r.id)
		}
	}
	if err != nil {
		return protocol.JobSummary{}, err
	}
	if r.Ended {
		return s.runSummary(r), nil
	}
	ids, err := s.jobsOf(ctx, r)
	if err != nil {
		return protocol.JobSummary{}, err
	}
	return s.runSummary(r), s.eachJob(ctx, ids, func(_ int, j *job) error {
		if j.record.step.Cleanup {
			return nil
		}
		return s.cancelJob(ctx, j, from.Name)
	})
}

// whoStopped returns who keeps a run's new job from sending anything, or "" if it may. That is the
// peer who cancelled the run, or the attempt that has replaced the job's own.
func (s *Service) whoStopped(ctx context.Context, job *record) (string, error) {
	r, err := s.loadRun(ctx, job.run)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return "", nil
	case err != nil:
		return "", err
	case r.Owner != job.Owner && !s.IsAdmin(job.Owner):
		return "", errNotOwner()
	case r.Attempt != job.step.Attempt:
		return r.Holder + ", who has resumed the run", nil
	case job.step.Cleanup:
		return "", nil
	}
	return r.CancelledBy, nil
}

// runIsAlive reports whether a run is running, or cannot be read just now.
func (s *Service) runIsAlive(ctx context.Context, id string) bool {
	r, err := s.loadRun(ctx, id)
	if err != nil {
		return !errors.Is(err, store.ErrNotFound) && !errors.Is(err, errDamaged)
	}
	return s.runState(r) == protocol.RunRunning
}
