package client

import (
	"context"
	"fmt"
	"maps"

	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
)

// RetryOptions say which of a job's targets a retry includes.
type RetryOptions struct {
	// IncludeSilent includes the silent targets of an action that can change things. They may
	// have run it already.
	IncludeSilent bool
}

// A Retry runs a job again.
type Retry struct {
	// Request has the job's reason, steps, failure limit and timeout. The caller adds the inputs named
	// in [Job.Sensitive].
	Request Request
	// Silent holds the silent targets that were left out.
	Silent []string
	// Locks names the locks under which the job ran. The caller takes them with [Client.Lock].
	Locks []string
	// StepsUnknown is set if the job's record lacks its steps, or has others than its caller
	// signed. Request then calls one target at a time, and the action is taken to change things.
	StepsUnknown bool
}

// Retry returns the request that runs the job again. It is [Job.PlanRetry] with no options.
func (j *Job) Retry(ctx context.Context) (Request, error) {
	retry, err := j.PlanRetry(ctx, RetryOptions{})
	return retry.Request, err
}

// PlanRetry returns what runs the job again on those of its targets that were not ok. It leaves
// out any that are still running or queued, and the silent ones of an action that can change
// things. If no target is left, the error wraps [ErrNoTargets], and only Silent is set.
func (j *Job) PlanRetry(ctx context.Context, opts RetryOptions) (Retry, error) {
	// Otherwise an expired key and a dishonest broker could have a backdated call signed anew.
	if j.stored.CallerExpired {
		return Retry{}, fmt.Errorf("job %s cannot be retried, because the certificate that signed it has expired; "+
			"check it with `mco jobs show`, and make the call again", j.ID)
	}
	if err := j.client.refuseAuditor(ctx, "job "+j.ID, j.stored.Summary.Owner); err != nil {
		return Retry{}, err
	}
	if id := j.stored.Call.ProposalID(); id != "" {
		return Retry{}, fmt.Errorf("job %s ran a proposal, which a node runs only once; "+
			"`mco approvals run %s` reaches the nodes that have not run it", j.ID, id)
	}
	if j.Agent == bundle.Agent && j.Action == bundle.Install {
		return Retry{}, fmt.Errorf("job %s pushed a bundle; run mco bundle push again, which changes only the nodes "+
			"that lack it", j.ID)
	}
	summary, err := j.Results(ctx, nil)
	if err != nil {
		return Retry{}, err
	}
	original := j.stored.Options
	repeatSilent := opts.IncludeSilent || original != nil && original.ReadOnly
	var nodes, silent []string
	for _, r := range summary.NotOK {
		switch {
		case r.Unmatched || r.Message == withheldAsUnmatched || r.Outcome == Queued || r.Outcome == Running:
		case r.Outcome == Silent && !repeatSilent:
			silent = append(silent, r.Sender)
		default:
			nodes = append(nodes, r.Sender)
		}
	}
	if nodes == nil && silent != nil {
		return Retry{Silent: silent}, fmt.Errorf("%w: job %s has only silent targets left, and they may have run it",
			ErrNoTargets, j.ID)
	}
	if nodes == nil {
		return Retry{}, fmt.Errorf("%w: every target of job %s is ok, running or queued", ErrNoTargets, j.ID)
	}

	req := Request{
		Selection: Selection{Collective: j.Collective, Filter: j.Filter, Nodes: nodes},
		Agent:     j.Agent, Action: j.Action, Inputs: maps.Clone(j.Inputs), Secrets: maps.Clone(j.Secrets),
		Rollout: Rollout{Concurrency: 1}, Reason: j.Reason,
	}
	if original != nil {
		req.Rollout, req.Timeout = rolloutOf(original), original.Timeout
	}
	if a := j.stored.Call.Attachment; a != nil {
		req.Attachment = &Attachment{Size: a.Size, stored: a}
	}
	retry := Retry{Request: req, Silent: silent, StepsUnknown: original == nil}
	for _, lock := range j.stored.Call.Locks {
		retry.Locks = append(retry.Locks, lock.Name)
	}
	return retry, nil
}

// jobOptions returns what a retry keeps of the plan. Limit is not among it, because the job's
// targets are already the limited ones.
func (p *Plan) jobOptions() protocol.JobOptions {
	o := protocol.JobOptions{ReadOnly: !p.Changing, Timeout: p.req.Timeout, Run: p.req.run}
	if r := p.req.Rollout; r.HasSteps() {
		o.Batch, o.BatchBy, o.BatchSleep = r.Batch.String(), r.BatchBy, *r.BatchSleep
		o.Canary, o.Concurrency, o.MaxFailures = r.Canary, r.Concurrency, r.MaxFailures.String()
	}
	return o
}

func rolloutOf(o *protocol.JobOptions) Rollout {
	r := Rollout{BatchBy: o.BatchBy, Canary: o.Canary, Concurrency: o.Concurrency}
	// An empty text does not parse, and leaves the amount unset.
	r.Batch, _ = ParseAmount(o.Batch)
	r.MaxFailures, _ = ParseAmount(o.MaxFailures)
	if r.HasSteps() {
		r.BatchSleep = new(o.BatchSleep)
	}
	return r
}
