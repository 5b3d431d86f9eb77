package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/rollout"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// Run sends the call and waits until every target has an outcome. If it returns an error,
// nothing was sent and the observer received no result. If ctx ends after the call was
// sent, Run returns the summary so far, with no error.
func (p *Plan) Run(ctx context.Context, obs Observer) (Summary, error) {
	if p.session.client.proposeOnly && p.Changing && !p.req.DryRun {
		return Summary{}, fmt.Errorf("%s %s cannot be proposed in this way, and was not run", p.req.Agent, p.req.Action)
	}
	if p.started.Swap(true) {
		return Summary{}, errors.New("this plan has run already")
	}
	start := time.Now()
	// A lock may have been taken or released since the plan was made.
	if err := p.bindLocks(); err != nil {
		return Summary{}, err
	}
	if err := p.noteProposalRun(ctx); err != nil {
		return Summary{}, err
	}
	spec, err := p.callSpec(ctx, obs)
	if err != nil {
		return Summary{}, err
	}
	if err := p.stageBundle(ctx, spec.Lifetime); err != nil {
		return Summary{}, err
	}
	defer p.session.client.keepAttachment(ctx, &spec.Call)()
	exchange, err := p.open(ctx, spec)
	if err != nil {
		return Summary{}, err
	}
	if c := p.session.client; !p.req.probe && !c.proposeOnly {
		c.sent.Store(true)
	}
	exchange = p.confirming(ctx, exchange)
	r := newCallRun(p, exchange, obs)
	r.run(ctx)
	r.summary.sortNotOK()
	p.finish(ctx, exchange, groupOutcomes(r.unrecorded), &r.summary)
	r.summary.Elapsed = time.Since(start)
	return r.summary, nil
}

func (p *Plan) detached() bool { return p.req.Detach && !p.req.DryRun }
func (p *Plan) queues() bool   { return p.req.Queue > 0 && !p.req.DryRun }

// call returns the plan's call, without the live output and the attachment, which
// are known only when it runs. A field that needs a feature must be set here, so
// that failUnsupported sees it.
func (p *Plan) call() protocol.Call {
	req := &p.req
	call := protocol.Call{
		ID: p.ID, Mode: protocol.ModeRun, Sender: config.Identity.Get(p.session.client.cfg),
		Collective: p.query.Collective, Agent: req.Agent, Action: req.Action, Filter: req.Filter,
		Inputs: maps.Clone(req.Inputs), Secrets: req.Secrets, Detached: p.detached(), Locks: p.locks,
		Kill: req.kill, Reason: req.Reason, Binary: req.binary,
	}
	if req.approved != nil {
		call.Proposal, call.Reason = &req.approved.Ref, req.approved.Reason
	}
	if req.DryRun {
		call.Mode = protocol.ModeCheck
	}
	return call
}

// callSpec returns what the transport needs to send the call. It uploads any attachment.
func (p *Plan) callSpec(ctx context.Context, obs Observer) (spec transport.CallSpec, err error) {
	req := &p.req
	spec = transport.CallSpec{
		Call:      p.call(),
		Sensitive: agents.Inputs{}, Options: p.options,
		Fleet: p.Targets, Known: groupOutcomes(p.knownResults()), Selected: p.selected, Epoch: p.matches.Epoch,
		TTL: req.TTL, Timeout: p.Timeout,
		Record: !req.NoRecord && !req.DryRun, MustRecord: p.detached() || p.queues(), ReadOnly: !p.Changing,
	}
	spec.Confirms = p.confirms()
	spec.Batched = (obs.Admit != nil || obs.Ready != nil) && !p.detached()
	spec.Ready = func() error { return p.ready(obs) }
	spec.OnClones = p.session.client.warnOfClones
	spec.Call.Stream = obs.Output != nil && !p.detached()
	if a := req.approved; a != nil {
		// A dry run uploads nothing, but must still name the proposed attachment.
		spec.Salt, spec.Proposed, spec.Call.Attachment = a.Salt, a.Nodes, a.Attachment
	}
	for _, name := range p.sensitive {
		spec.Sensitive[name] = req.Inputs[name]
		delete(spec.Call.Inputs, name)
	}
	for _, e := range p.matches.Nodes {
		if e.Instance != "" {
			spec.Live = append(spec.Live, protocol.Target{Identity: e.Identity, Instance: e.Instance})
		}
	}
	if req.DryRun {
		return spec, nil
	}

	steps := p.steps()
	spec.Batched = spec.Batched || steps > 1 || p.queues()
	spec.SendsOnce = spec.Batched && steps == 1
	spec.Lifetime = p.lifetime(steps)
	if req.Attachment != nil {
		spec.Call.Attachment, err = p.session.client.upload(ctx, p.attachment(ctx), p.ID, spec.Lifetime)
	}
	return spec, err
}

// ready returns an error if the observer no longer wants some targets sent to. A rollout watches
// Stop too, but not while a batch waits for the broker or for returning nodes.
func (p *Plan) ready(obs Observer) error {
	if obs.Ready != nil && !p.detached() {
		if err := obs.Ready(); err != nil {
			return err
		}
	}
	select {
	case <-obs.Stop:
		return rollout.ErrInterrupted
	default:
		return nil
	}
}

// steps returns how many groups of targets run one after another, at worst.
func (p *Plan) steps() int {
	steps := 0
	for _, batch := range p.Batches {
		atOnce := min(len(batch), cmp.Or(p.req.Rollout.Concurrency, len(batch)))
		steps += (len(batch) + atOnce - 1) / atOnce
	}
	return steps
}

// lifetime returns how long the call's grant and attachment must stay valid.
func (p *Plan) lifetime(steps int) time.Duration {
	const (
		longest = 366 * 24 * time.Hour
		// The margin allows for a node's clock being behind, and for signing and selecting.
		margin = 10 * time.Minute
	)
	// Each step may wait for a node that is reconnecting, and then for its result.
	step := p.Timeout + *p.req.Rollout.BatchSleep + time.Minute
	seconds := min(float64(steps)*step.Seconds(), longest.Seconds())
	return time.Duration(seconds)*time.Second + p.req.TTL + p.req.Queue + margin
}

// knownResults returns the outcomes that are known before anything is sent.
func (p *Plan) knownResults() []transport.TargetResult {
	results := slices.Clone(p.matches.Unsure)
	for _, e := range p.matches.Nodes {
		reason := "not connected"
		switch {
		case e.Instance != "":
			continue
		case e.Unknown:
			reason = "not a known node of the collective " + p.query.Collective
		case e.Since != 0:
			reason += "; last seen " + e.Since.Time().UTC().Format("2006-01-02 15:04 UTC")
		}
		results = append(results, transport.Unanswered(e.Identity, protocol.Down, reason))
	}
	return results
}

// groupOutcomes groups results by outcome and reason, as a job's record stores them.
func groupOutcomes(results []transport.TargetResult) (groups []protocol.JobOutcome) {
	type key struct {
		outcome protocol.Outcome
		reason  string
	}
	index := map[key]int{}
	for _, r := range results {
		k := key{r.Outcome, r.Message}
		i, ok := index[k]
		if !ok {
			i, index[k] = len(groups), len(groups)
			groups = append(groups, protocol.JobOutcome{Outcome: r.Outcome, Reason: r.Message})
		}
		groups[i].Targets = append(groups[i].Targets, r.Identity)
	}
	return groups
}
