package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/caller"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A JobSummary is the broker's word on a job. [Client.Job] verifies one.
type JobSummary struct {
	ID      string    `json:"id"`
	Caller  string    `json:"caller"`
	Agent   string    `json:"agent"`
	Action  string    `json:"action"`
	Started time.Time `json:"started"`
	Targets int       `json:"targets"`
	// Counts leaves out the targets that are still running.
	Counts      map[Outcome]int `json:"outcomes"`
	CancelledBy string          `json:"cancelled_by,omitempty"`
}

func newJobSummary(s protocol.JobSummary) JobSummary {
	counts := make(map[Outcome]int, len(s.Outcomes))
	for outcome, n := range s.Outcomes {
		counts[Outcome(outcome)] = n
	}
	return JobSummary{s.ID, s.Caller, s.Agent, s.Action, s.Started.Time(), s.Targets, counts, s.CancelledBy}
}

// Jobs lists the newest jobs, at most limit and at most 1,000: the caller's own,
// or everyone's for an administrator.
func (c *Client) Jobs(ctx context.Context, limit int) ([]JobSummary, error) {
	broker, err := c.broker()
	if err != nil {
		return nil, err
	}
	listed, err := caller.Ask(ctx, broker, protocol.OpJobList, protocol.JobListQuery{Limit: limit})
	jobs := make([]JobSummary, len(listed))
	for i, s := range listed {
		jobs[i] = newJobSummary(s)
	}
	return jobs, err
}

// A Job is a stored call. All but Counts and CancelledBy is what its caller
// signed.
type Job struct {
	JobSummary
	Collective string        `json:"collective"`
	Filter     filter.Spec   `json:"filter"`
	Inputs     agents.Inputs `json:"inputs"`
	// Sensitive names the inputs that were not stored.
	Sensitive []string          `json:"sensitive,omitempty"`
	Secrets   map[string]string `json:"secrets,omitempty"`
	Nodes     []string          `json:"nodes"`

	stored *caller.Job
}

// Job reads the job with the given id, or the only one whose id starts so, and
// verifies its caller's signature.
func (c *Client) Job(ctx context.Context, id string) (*Job, error) {
	broker, err := c.broker()
	if err != nil {
		return nil, err
	}
	record, err := caller.Ask(ctx, broker, protocol.OpJobGet, protocol.JobID{ID: id})
	if err != nil {
		return nil, err
	}
	stored, err := broker.VerifyJob(id, record)
	if err != nil {
		return nil, fmt.Errorf("the record of job %s cannot be trusted: %w", id, err)
	}
	call := stored.Call
	j := &Job{
		JobSummary: newJobSummary(record.JobSummary), Collective: call.Collective, Filter: call.Filter,
		Inputs: agents.Inputs{}, Sensitive: call.PrivateNames, Secrets: call.Secrets, Nodes: record.Names, stored: stored,
	}
	maps.Copy(j.Inputs, call.Inputs)
	j.ID, j.Caller, j.Agent, j.Action = call.ID, call.Caller, call.Agent, call.Action
	j.Started, j.Targets = stored.Dispatch.Issued.Time(), len(record.Names)
	return j, nil
}

// Cancel withdraws a job's queued requests and stops its rollout. It does not
// stop an action that is running, and returns the broker's word on the job.
func (c *Client) Cancel(ctx context.Context, id string) (JobSummary, error) {
	broker, err := c.broker()
	if err != nil {
		return JobSummary{}, err
	}
	record, err := caller.Ask(ctx, broker, protocol.OpJobCancel, protocol.JobID{ID: id})
	return newJobSummary(record.JobSummary), err
}

// Results passes each outcome that the job has now to see, which may be nil.
// Replies are verified; one that fails counts as silent. A target with no
// stored reply has the outcome that the broker gives it, which is never ok.
func (j *Job) Results(ctx context.Context, see func(Result)) (Summary, error) {
	return j.read(ctx, false, see)
}

// Watch is Results, but waits until no target is running or queued, or until
// ctx ends. It then returns the account so far.
func (j *Job) Watch(ctx context.Context, see func(Result)) (Summary, error) {
	return j.read(ctx, true, see)
}

func (j *Job) read(ctx context.Context, follow bool, see func(Result)) (Summary, error) {
	summary := Summary{ID: j.ID, Targets: len(j.Nodes)}
	err := j.stored.Read(ctx, follow, func(r transport.Result) {
		result := newResult(j.Agent, j.Action, r)
		summary.add(result)
		if see != nil {
			see(result)
		}
	})
	summary.finish()
	return summary, err
}

// Retry returns the request that runs the job again on those of its targets
// that were not ok, leaving out any that are still running or queued. If there
// are none, the error wraps [ErrNoTargets]. The caller adds the inputs named in
// Sensitive, and any rollout options, before making the call.
func (j *Job) Retry(ctx context.Context) (Request, error) {
	summary, err := j.Results(ctx, nil)
	if err != nil {
		return Request{}, err
	}
	req := Request{
		Selection: Selection{Collective: j.Collective, Filter: j.Filter},
		Agent:     j.Agent, Action: j.Action, Inputs: maps.Clone(j.Inputs), Secrets: maps.Clone(j.Secrets),
	}
	for _, r := range slices.DeleteFunc(summary.NotOK, func(r Result) bool { return r.Unmatched || r.Outcome == Queued }) {
		req.Nodes = append(req.Nodes, r.Sender)
	}
	if req.Nodes == nil {
		return Request{}, fmt.Errorf("%w: every target of job %s is ok, running or queued", ErrNoTargets, j.ID)
	}
	if a := j.stored.Call.Attachment; a != nil {
		req.Attachment = &Attachment{Size: a.Size, stored: a}
	}
	return req, nil
}
