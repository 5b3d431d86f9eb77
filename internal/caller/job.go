package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// KeepsJobs implements [transport.Broker].
func (c *Caller) KeepsJobs() bool { return c.isBroker }

// Jobs implements [transport.Broker].
func (c *Caller) Jobs(ctx context.Context, q protocol.JobListQuery) ([]protocol.JobSummary, error) {
	return Ask(ctx, c, protocol.OpJobList, q)
}

// CancelJob implements [transport.Broker].
func (c *Caller) CancelJob(ctx context.Context, id string) (protocol.JobSummary, error) {
	record, err := Ask(ctx, c, protocol.OpJobCancel, protocol.JobID{ID: id})
	return record.JobSummary, err
}

// Job implements [transport.Broker].
func (c *Caller) Job(ctx context.Context, id string) (*transport.Job, error) {
	record, err := Ask(ctx, c, protocol.OpJobGet, protocol.JobID{ID: id})
	if err != nil {
		return nil, err
	}
	job, err := c.verifyJob(id, record)
	if err != nil {
		return nil, fmt.Errorf("the record of job %s cannot be trusted: %w", id, err)
	}
	return job, nil
}

// verifyJob checks that a record belongs to the job that was asked for, and that its call
// and its targets are what its caller signed.
func (c *Caller) verifyJob(id string, record protocol.JobRecord) (*transport.Job, error) {
	req, err := protocol.DecodeRequest(record.Request)
	if err != nil {
		return nil, err
	}
	j := &transport.Job{Summary: record.JobSummary, Targets: record.Names, Run: req.Run()}
	j.Requests = append(record.DetachRequests, req.Digest())
	if j.Contents, err = req.Parse(); err != nil {
		return nil, err
	}
	callers, err := trust.Callers(c.provider)
	if err != nil {
		return nil, err
	}
	if req.Verify(&j.Contents, callers) != nil {
		if err := req.Verify(&j.Contents, sinceIssue(j, callers)); err != nil {
			return nil, err
		}
		j.CallerExpired = true
	}
	invalid := func(name string) bool { return !protocol.ValidName(name) }
	switch {
	case !strings.HasPrefix(j.Call.ID, strings.ToLower(id)):
		return nil, errors.New("it is of another job")
	case j.Call.Mode != protocol.ModeRun:
		return nil, errors.New("it is of a call that ran nothing")
	case j.Dispatch.Fleet != protocol.FleetDigest(j.Targets) || slices.ContainsFunc(j.Targets, invalid):
		return nil, errors.New("its targets are not the ones that were signed")
	}
	j.UnverifiedApprovers = unverifiedApprovers(&j.Call, sinceIssue(j, callers))
	j.Options = protocol.OpenJobOptions(j.Call.ID, record.Options)
	if queued, err := protocol.DecodeRequest(record.QueueRequest); err == nil {
		j.Requests = append(j.Requests, queued.Digest())
	}
	return j, nil
}

// sinceIssue returns a verifier for a job's stored signatures, which accepts a certificate
// that has expired since the job's caller signed it.
func sinceIssue(j *transport.Job, present security.Verifier) security.Verifier {
	return validSince(j.Dispatch.Issued, present)
}
