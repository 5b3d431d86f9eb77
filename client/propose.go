package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// ProposeOptions hold what a proposal has besides its request.
type ProposeOptions struct {
	// Life is how long the proposal can be approved and run: a day by default, and at most 30.
	Life time.Duration
	// Lock names a lock for whoever runs the proposal to take.
	Lock string
}

// Propose prepares a request and proposes it. See [Plan.Propose].
func (c *Client) Propose(ctx context.Context, req Request, opts ProposeOptions) (*Proposal, error) {
	plan, err := c.Prepare(ctx, req)
	if err != nil {
		return nil, err
	}
	return plan.Propose(ctx, opts)
}

// Propose signs the plan as a proposal and stores it, with any attachment. It runs nothing. The proposal
// names the plan's targets, and not its filter. The request needs a Reason, and can have no sensitive
// input. Detach, Queue, DryRun and TTL are chosen when the proposal is run.
func (p *Plan) Propose(ctx context.Context, opts ProposeOptions) (*Proposal, error) {
	return p.session.client.propose(ctx, []*Plan{p}, nil, opts)
}

// ProposePlaybook is for mco. It proposes the plans of a playbook's steps, each made from a request that
// [Request.ForStep] has marked. It uploads no attachment, because the run does that.
func (c *Client) ProposePlaybook(
	ctx context.Context, book ProposedPlaybook, plans []*Plan, opts ProposeOptions,
) (*Proposal, error) {
	return c.propose(ctx, plans, &book, opts)
}

// ForStep is for mco. It marks a request as one of the step of a playbook that has this key.
func (r *Request) ForStep(key string) { r.step = key }

// CheckProposals returns an error if the server or the security provider allows no proposals.
func (c *Client) CheckProposals(ctx context.Context) error {
	_, err := c.proposalBroker(ctx)
	return err
}

func (c *Client) proposalBroker(ctx context.Context) (transport.Broker, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	return broker, broker.CheckProposals(ctx)
}

func (c *Client) propose(
	ctx context.Context, plans []*Plan, book *ProposedPlaybook, opts ProposeOptions,
) (*Proposal, error) {
	life := cmp.Or(opts.Life, protocol.DefaultProposalLife)
	switch {
	case len(plans) == 0:
		return nil, errors.New("there is no call to propose")
	case plans[0].req.Reason == "":
		return nil, errors.New("a proposal needs a reason")
	case life < time.Second || life > protocol.MaxProposalLife:
		return nil, fmt.Errorf("a proposal lasts from a second to %d days", protocol.MaxProposalLife/(24*time.Hour))
	case opts.Lock != "" && !protocol.ValidName(opts.Lock):
		return nil, fmt.Errorf("%.80q is not a lock's name: use letters, digits and _ . -", opts.Lock)
	}
	broker, err := c.proposalBroker(ctx)
	if err != nil {
		return nil, err
	}
	body := protocol.ProposalBody{Lock: opts.Lock, Playbook: book}
	for _, plan := range plans {
		call, err := plan.proposedCall()
		if a := plan.req.Attachment; err == nil && a != nil && book == nil {
			// An upload without a job is kept for the time given, and an hour more.
			call.Attachment, err = c.upload(ctx, a, "", life)
		} else if err == nil && a != nil {
			call.Attachment, err = a.identify()
		}
		if err == nil {
			err = plan.stageBundle(ctx, life)
		}
		if err != nil {
			return nil, err
		}
		body.Calls = append(body.Calls, call)
	}
	now := time.Now()
	head := protocol.ProposalHead{
		Collective: plans[0].query.Collective, Reason: plans[0].req.Reason,
		Created: protocol.At(now), Expires: protocol.At(now.Add(life)),
	}
	stored, err := broker.Propose(ctx, head, body)
	if err != nil {
		return nil, err
	}
	return c.newProposal(broker, stored), nil
}

// CheckProposable returns the error with which [Plan.Propose] would refuse the plan's request.
func (p *Plan) CheckProposable() error {
	switch req := &p.req; {
	case req.Detach || req.Queue > 0 || req.DryRun:
		return errors.New("a proposal cannot be detached, queued or a dry run; choose that when you run it")
	case len(p.sensitive) > 0 && len(p.Action.Input) == 0 && !p.Action.OpenInputs:
		return fmt.Errorf("no target describes %s %s, so it is not known whether its inputs are sensitive",
			req.Agent, req.Action)
	case len(p.sensitive) > 0:
		return fmt.Errorf("the input %q is sensitive, and every caller can read a proposal; "+
			"pass it as a secret reference, as with --secret %s=sdb://PROFILE/KEY", p.sensitive[0], p.sensitive[0])
	}
	return nil
}

// proposedCall returns the plan's call, without its attachment.
func (p *Plan) proposedCall() (protocol.ProposedCall, error) {
	req, o := &p.req, p.jobOptions()
	call := protocol.ProposedCall{
		Step: req.step, Agent: req.Agent, Action: req.Action, Inputs: req.Inputs, Secrets: req.Secrets,
		Nodes: p.certainTargets(),
		Limits: protocol.ProposalLimits{
			Batch: o.Batch, BatchBy: o.BatchBy, BatchSleep: o.BatchSleep, Canary: o.Canary,
			Concurrency: o.Concurrency, MaxFailures: o.MaxFailures, Timeout: o.Timeout,
		},
	}
	if req.step != "" {
		call.Limits = protocol.ProposalLimits{} // The playbook has them.
	}
	err := p.CheckProposable()
	if err == nil && len(call.Nodes) == 0 {
		err = fmt.Errorf("%w: no target is left to propose the call for", ErrNoTargets)
	}
	return call, err
}

// certainTargets returns the targets that are known to match and can be sent the call, and warns of
// the others. Nodes do not test the filter again when a proposal is run.
func (p *Plan) certainTargets() (nodes []string) {
	leftOut := map[string]string{}
	for _, e := range p.matches.Nodes {
		switch {
		case e.Unknown:
			leftOut[e.Identity] = "not a known node"
		case e.Undecided:
			leftOut[e.Identity] = "down, and only the node can tell whether it matches"
		default:
			nodes = append(nodes, e.Identity)
		}
	}
	for _, r := range p.matches.Unsure {
		leftOut[r.Identity] = r.Message
	}
	p.session.client.WarnOfLeftOut("proposal", leftOut)
	return nodes
}

// WarnOfLeftOut is for mco. It names the nodes that a proposal or a preview leaves out, given the
// reason for each.
func (c *Client) WarnOfLeftOut(what string, reasons map[string]string) {
	nodes := map[string][]string{}
	for _, node := range slices.Sorted(maps.Keys(reasons)) {
		nodes[reasons[node]] = append(nodes[reasons[node]], node)
	}
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		c.alert(fmt.Sprintf("left out of the %s: %s: %s", what, strings.Join(nodes[reason], " "), reason))
	}
}
