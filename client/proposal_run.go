package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A ProposalRun is what is left to do of a proposal.
type ProposalRun struct {
	// Request is the proposed call with its approvals and limits, for the nodes that have not spent it.
	// The caller may set its Detach, Queue, DryRun and TTL, and takes the lock in [Proposal.Lock].
	Request Request
	// Spent holds the nodes that were left out because they have started the call before, with any outcome.
	Spent []string
}

// Run runs what is left of a proposal, under its lock if it has one. See [Proposal.PlanRun] and [Plan.Run].
func (p *Proposal) Run(ctx context.Context, obs Observer) (Summary, error) {
	run, err := p.PlanRun(ctx)
	if err != nil {
		return Summary{}, err
	}
	if name := p.stored.Body.Lock; name != "" {
		lock, err := p.client.Lock(ctx, name)
		if err != nil {
			return Summary{}, err
		}
		defer lock.Release()
	}
	return p.client.Call(ctx, run.Request, obs)
}

// CheckRun returns an error unless this caller may run the proposal now, as far as the client can tell.
func (p *Proposal) CheckRun() error {
	if p.stored.Proposer != p.client.Caller() {
		return fmt.Errorf("only its proposer, %s, may run proposal %s", p.stored.Proposer, p.stored.ID())
	}
	return p.checkOpen()
}

// PlanRun returns the request that runs the proposal on those of its nodes that have not spent it. If none
// is left, the error wraps [ErrNoTargets], and only Spent is set.
func (p *Proposal) PlanRun(ctx context.Context) (ProposalRun, error) {
	body := &p.stored.Body
	if body.Playbook != nil || len(body.Calls) > 1 {
		return ProposalRun{}, fmt.Errorf("proposal %s is not of a single call", p.stored.ID())
	}
	if err := p.CheckRun(); err != nil {
		return ProposalRun{}, err
	}
	call := &body.Calls[0]
	req := Request{
		Selection: Selection{Collective: p.stored.Collective, Nodes: slices.Clone(call.Nodes), Online: new(false)},
		Agent:     call.Agent, Action: call.Action, Inputs: maps.Clone(call.Inputs), Secrets: maps.Clone(call.Secrets),
		Timeout: call.Limits.Timeout, proposal: p,
	}
	var err error
	if req.Rollout, err = proposedRollout(call.Limits); err != nil {
		return ProposalRun{}, err
	}
	if a := call.Attachment; a != nil {
		req.Attachment = &Attachment{Size: a.Size, stored: a}
	}
	if err := p.cover(&req, 0); err != nil {
		return ProposalRun{}, err
	}
	spent, err := p.spent(ctx, req)
	if err != nil {
		return ProposalRun{}, err
	}
	req.Nodes = slices.DeleteFunc(req.Nodes, func(node string) bool { return spent[node] })
	run := ProposalRun{Spent: slices.Sorted(maps.Keys(spent))}
	if len(req.Nodes) == 0 {
		return run, fmt.Errorf("%w: every node of proposal %s has run it", ErrNoTargets, p.stored.ID())
	}
	run.Request = req
	return run, nil
}

func proposedRollout(limits ProposalLimits) (Rollout, error) {
	for _, text := range []string{limits.Batch, limits.MaxFailures} {
		if _, err := ParseAmount(text); err != nil && text != "" {
			return Rollout{}, fmt.Errorf("the proposal's limits: %w", err)
		}
	}
	r := rolloutOf(&protocol.JobOptions{
		Batch: limits.Batch, BatchBy: limits.BatchBy, BatchSleep: limits.BatchSleep, Canary: limits.Canary,
		Concurrency: limits.Concurrency, MaxFailures: limits.MaxFailures,
	})
	if !r.Batch.IsSet() {
		r.Batch = Count(0) // In place of default_batch_size.
	}
	return r, nil
}

// cover makes req the proposal's call at an index. It adds the approvals that this client could not verify
// too, because the nodes may have keys that it lacks.
func (p *Proposal) cover(req *Request, index int) (err error) {
	var decisions []*protocol.SignedDecision
	for _, d := range p.stored.Decisions {
		decisions = append(decisions, d.SignedDecision)
	}
	req.Reason = p.stored.Reason
	req.approved, err = p.stored.Approved(index, decisions)
	if err == nil && len(req.approved.PrivateNames) > 0 {
		err = errors.New("the proposal has hidden inputs, so only the program that made it can run it")
	}
	return err
}

// spent returns the nodes that are known to have spent the proposal's call. An ok reply in a job's record
// shows that even of a node that is down now. The others are asked, with a dry run.
func (p *Proposal) spent(ctx context.Context, req Request) (map[string]bool, error) {
	spent := map[string]bool{}
	latest, err := p.broker.Proposal(ctx, p.stored.ID()) // It may have run since it was read.
	if err != nil || len(latest.Runs) == 0 {
		return spent, err
	}
	for _, id := range latest.Runs {
		job, err := p.client.Job(ctx, id)
		if IsNotFound(err) || err == nil && job.stored.Call.ProposalID() != p.stored.ID() {
			continue
		}
		if err == nil {
			_, err = job.Results(ctx, func(r Result) {
				if r.Outcome == OK {
					spent[r.Sender] = true
				}
			})
		}
		if err != nil {
			return nil, fmt.Errorf("reading an earlier job of the proposal: %w", err)
		}
	}
	req.Nodes = slices.DeleteFunc(slices.Clone(req.Nodes), func(node string) bool { return spent[node] })
	if len(req.Nodes) == 0 {
		return spent, nil
	}
	_, err = p.client.Call(ctx, asProbe(req), Observer{Result: func(r Result) {
		if r.Outcome == Denied && r.Spent {
			spent[r.Sender] = true
		}
	}})
	return spent, err
}

func asProbe(req Request) Request {
	req.DryRun, req.probe, req.Rollout, req.Timeout = true, true, Rollout{}, matchTimeout
	return req
}

// failUnselected gives an outcome to each node of a proposal's run that the roster left out.
func (p *Plan) failUnselected() {
	if p.req.proposal == nil {
		return
	}
	for _, node := range p.query.Names {
		if _, selected := p.entryOf(node); !selected {
			reason := "not sent: the agent " + p.req.Agent + " is not active there"
			p.matches.Unsure = append(p.matches.Unsure, transport.Unanswered(node, protocol.Failed, reason))
		}
	}
}

// noteProposalRun tells the broker that the plan's job runs a proposal. That fails if the proposal has
// ended since it was read.
func (p *Plan) noteProposalRun(ctx context.Context) error {
	if p.req.proposal == nil || p.req.DryRun {
		return nil
	}
	return p.req.proposal.NoteRun(ctx, p.ID)
}

// NoteRun is for mco. It adds the id of a playbook's run to Jobs, and fails if the proposal has ended.
func (p *Proposal) NoteRun(ctx context.Context, id string) error {
	return p.broker.NoteProposalRun(ctx, protocol.ProposalRun{ID: p.stored.ID(), Job: id})
}

// CoverStep is for mco. It gives the request of a playbook's step the approvals of the proposed call that
// is the same. It leaves the request of a step that was not proposed as it is.
func (p *Proposal) CoverStep(req *Request, step string) error {
	var file *protocol.Attachment
	calls := p.stored.Body.Calls
	if !slices.ContainsFunc(calls, func(c protocol.ProposedCall) bool { return c.Step == step }) {
		return nil
	}
	if req.Attachment != nil {
		var err error
		if file, err = req.Attachment.identify(); err != nil {
			return err
		}
	}
	for i, c := range calls {
		sameFile := file == c.Attachment || file != nil && c.Attachment != nil && *file == *c.Attachment
		if c.Step == step && sameFile && maps.Equal(c.Secrets, req.Secrets) && sameInputs(c.Inputs, req.Inputs) {
			req.Inputs = maps.Clone(c.Inputs)
			return p.cover(req, i)
		}
	}
	return errors.New("the step's inputs or file are not the ones that were proposed")
}

// sameInputs compares inputs by their JSON, whose escapes may differ.
func sameInputs(a, b agents.Inputs) bool {
	return maps.EqualFunc(a, b, func(x, y json.RawMessage) bool {
		plainX, errX := json.Marshal(x)
		plainY, errY := json.Marshal(y)
		return errX == nil && errY == nil && bytes.Equal(plainX, plainY)
	})
}

// An ApprovalProbe is for mco. It holds what a request's targets say of approvals.
type ApprovalProbe struct {
	// Needed is true if a target's policy asks for approvals, and Answered if any target answered.
	Needed, Answered bool
	// Refusal, unless nil, is the result of a target that would not run the request for another reason.
	Refusal *Result
}

// ProbeApproval is for mco. The request may lack inputs that are not known yet, so their absence is no refusal.
func (s *Session) ProbeApproval(ctx context.Context, req Request) (probe ApprovalProbe, err error) {
	_, err = s.Call(ctx, asProbe(req), Observer{Result: func(r Result) {
		switch {
		case r.Needs != nil && r.Needs.Approvals > 0:
			probe.Needed = true
		case r.Outcome == Denied, r.Outcome == Failed && r.Status != agents.MissingInput:
			probe.Refusal = &r
		}
		probe.Answered = probe.Answered || r.Outcome != Down && r.Outcome != Silent
	}})
	return probe, err
}
