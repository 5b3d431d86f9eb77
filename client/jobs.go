package client

import (
	"context"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A JobSummary is the broker's description of a job. It is not signed; [Client.Job]
// returns a verified job.
type JobSummary struct {
	ID      string    `json:"id"`
	Caller  string    `json:"caller"`
	Agent   string    `json:"agent"`
	Action  string    `json:"action"`
	Reason  string    `json:"reason,omitempty"`
	Started time.Time `json:"started"`
	Targets int       `json:"targets"`
	// Counts leaves out the targets that are still running.
	Counts map[Outcome]int `json:"outcomes"`
	// Running counts the rest.
	Running     int    `json:"running"`
	CancelledBy string `json:"cancelled_by,omitempty"`
	// State is set only for the run of a playbook. Agent is then "playbook", Action is its name,
	// and each node counts once, by its worst outcome.
	State RunState `json:"state,omitempty"`
}

func newJobSummary(s protocol.JobSummary) JobSummary {
	counts := make(map[Outcome]int, len(s.Outcomes))
	running := s.Targets
	for outcome, n := range s.Outcomes {
		counts[Outcome(outcome)] = n
		running -= n
	}
	summary := JobSummary{
		ID: s.ID, Caller: s.Caller, Agent: s.Agent, Action: s.Action, Started: s.Started.Time(),
		Targets: s.Targets, Counts: counts, Running: max(running, 0), CancelledBy: s.CancelledBy,
	}
	if s.Run != nil {
		summary.State = s.Run.State
	}
	return summary
}

// KeepsJobs reports whether calls get a job record. They get none through a stock NATS server or
// MCollective's middleware.
func (c *Client) KeepsJobs() bool {
	broker, err := c.transport.Broker()
	return err == nil && broker.KeepsJobs()
}

// Jobs lists the newest jobs that have records, at most limit and at most 1,000: the caller's own,
// or everyone's for an administrator. [Client.History] searches them all.
func (c *Client) Jobs(ctx context.Context, limit int) ([]JobSummary, error) {
	return c.listJobs(ctx, protocol.JobListQuery{Limit: limit})
}

// JobsAndRuns is like Jobs, but lists each run of a playbook in place of its calls. [Client.Run]
// reads an entry that has a State.
func (c *Client) JobsAndRuns(ctx context.Context, limit int) ([]JobSummary, error) {
	return c.listJobs(ctx, protocol.JobListQuery{Limit: limit, Runs: true})
}

func (c *Client) listJobs(ctx context.Context, q protocol.JobListQuery) ([]JobSummary, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	listed, err := broker.Jobs(ctx, q)
	jobs := make([]JobSummary, len(listed))
	for i, s := range listed {
		jobs[i] = newJobSummary(s)
	}
	return jobs, err
}

// A Job is a stored call. Its caller signed every field except Counts, Running and
// CancelledBy.
type Job struct {
	JobSummary
	CallDetails
	Nodes []string `json:"nodes"`

	client *Client
	broker transport.Broker
	stored *transport.Job
}

// Job reads the job with the given id or unique prefix of an id, and verifies its caller's
// signature.
func (c *Client) Job(ctx context.Context, id string) (*Job, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	stored, err := broker.Job(ctx, id)
	if err != nil {
		return nil, err
	}
	call := stored.Call
	j := &Job{
		JobSummary: newJobSummary(stored.Summary), Nodes: stored.Targets,
		CallDetails: newCallDetails(&call, stored.Run, stored.UnverifiedApprovers),
		client:      c, broker: broker, stored: stored,
	}
	// The signed values replace those of the broker's summary.
	j.ID, j.Caller, j.Agent, j.Action = call.ID, call.Caller, call.Agent, call.Action
	j.Reason = call.Reason
	j.Started, j.Targets = stored.Dispatch.Issued.Time(), len(stored.Targets)
	return j, nil
}

// Cancel withdraws a job's queued requests, stops its rollout, and returns its summary. It
// does not stop an action that is running; [Job.Kill] does.
func (c *Client) Cancel(ctx context.Context, id string) (JobSummary, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return JobSummary{}, err
	}
	summary, err := broker.CancelJob(ctx, id)
	if err == nil {
		c.sent.Store(true)
	}
	return newJobSummary(summary), err
}

// Results calls see, which may be nil, with each outcome that the job has now. A reply
// that cannot be verified counts as silent. For a target with no stored reply, the broker
// gives the outcome, which is never ok.
func (j *Job) Results(ctx context.Context, see func(Result)) (Summary, error) {
	return j.read(ctx, false, see)
}

// Watch is like Results, but waits until no target is running or queued. If ctx ends
// first, it returns the summary so far.
func (j *Job) Watch(ctx context.Context, see func(Result)) (Summary, error) {
	return j.read(ctx, true, see)
}

func (j *Job) read(ctx context.Context, follow bool, see func(Result)) (Summary, error) {
	summary := newSummary(j.ID, len(j.Nodes))
	err := j.broker.JobResults(ctx, j.stored, follow, func(r transport.TargetResult) {
		result := newResult(j.Agent, j.Action, r)
		summary.Add(result)
		if see != nil {
			see(result)
		}
	})
	summary.sortNotOK()
	return summary, err
}
