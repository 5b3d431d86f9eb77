package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// Run sends the call and waits until every target has an outcome. If it returns
// an error, nothing was sent and the observer was told of no result. If ctx ends
// after that, Run returns the account so far, with no error.
func (p *Plan) Run(ctx context.Context, obs Observer) (Summary, error) {
	if p.started.Swap(true) {
		return Summary{}, errors.New("this plan has run already")
	}
	start := time.Now()
	order, err := p.order(ctx, obs)
	if err != nil {
		return Summary{}, err
	}
	exchange, err := p.session.wire.Open(ctx, order)
	if err != nil {
		return Summary{}, err
	}
	r := newRollout(p, exchange, obs)
	r.run(ctx)
	exchange.Close(groupOutcomes(r.unanswered), !p.detached())
	r.summary.finish()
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
		Inputs: maps.Clone(req.Inputs), Secrets: req.Secrets, Detached: p.detached(),
	}
	if req.DryRun {
		call.Mode = protocol.ModeCheck
	}
	return call
}

// order turns the plan into what a transport sends, uploading the attachment.
func (p *Plan) order(ctx context.Context, obs Observer) (o transport.Order, err error) {
	req := &p.req
	o = transport.Order{
		Call:      p.call(),
		Sensitive: agents.Inputs{},
		Fleet:     p.Targets, Known: groupOutcomes(p.settled()), Selected: p.selected, Epoch: p.chosen.Epoch,
		TTL: req.TTL, Timeout: p.Timeout,
		Record: !req.NoRecord && !req.DryRun, MustRecord: p.detached() || p.queues(), ReadOnly: !p.Changing,
	}
	o.Call.Stream = obs.Output != nil && !p.detached()
	for _, name := range p.sensitive {
		o.Sensitive[name] = req.Inputs[name]
		delete(o.Call.Inputs, name)
	}
	for _, e := range p.chosen.Nodes {
		if e.Instance != "" {
			o.Live = append(o.Live, protocol.Target{Identity: e.Identity, Instance: e.Instance})
		}
	}
	if req.DryRun {
		return o, nil
	}

	// A node's clock may be behind, and signing and selecting take time too.
	const spare = 10 * time.Minute
	turns := 0
	for _, batch := range p.Batches {
		window := p.window(batch)
		turns += (len(batch) + window - 1) / window
	}
	o.Batched = turns > 1 || p.queues()
	// Each turn may wait for a node that is reconnecting, then for its result.
	turn := (p.Timeout + *req.Rollout.BatchSleep + time.Minute).Seconds()
	const longest = 366 * 24 * time.Hour
	o.Lifetime = time.Duration(min(float64(turns)*turn, longest.Seconds()))*time.Second + req.TTL + req.Queue + spare
	if req.Attachment != nil {
		o.Call.Attachment, err = p.session.client.upload(ctx, req.Attachment, o.Lifetime)
	}
	return o, err
}

// window is how many of a batch may run at once.
func (p *Plan) window(batch []string) int {
	if n := p.req.Rollout.Concurrency; n > 0 {
		return min(n, len(batch))
	}
	return len(batch)
}

// settled returns the outcomes that are known before anything is sent.
func (p *Plan) settled() []transport.Result {
	results := slices.Clone(p.chosen.Unsure)
	for _, e := range p.chosen.Nodes {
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

// groupOutcomes writes results in the form of a job's record.
func groupOutcomes(results []transport.Result) (groups []protocol.JobOutcome) {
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
