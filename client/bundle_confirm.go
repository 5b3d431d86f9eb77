package client

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

const (
	// confirmTimeout lets a confirmation be tried several times in the minute that a node waits.
	confirmTimeout = 15 * time.Second
	confirmWindow  = time.Minute
	// confirmDelay is how long installed nodes wait, at most, for an earlier confirming call to end.
	// They are then confirmed together, so that a large push makes few calls.
	confirmDelay = time.Second
)

// A confirmer is the exchange of a push. It holds back the result of each node that has installed
// the bundle, confirms that node with a further call, and passes on the outcome of both.
type confirmer struct {
	transport.Exchange
	plan      *Plan
	installed chan installation
	events    chan transport.Event
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// An installation is a node's result that awaits its confirmation.
type installation struct {
	transport.TargetResult
	received time.Time
	// unsure is true once a confirmation was sent and not answered.
	unsure bool
}

// confirms reports whether the plan installs a bundle, which each node must then be told to keep.
func (p *Plan) confirms() bool { return p.push != nil && !p.push.noop && !p.req.DryRun }

// confirming returns the exchange itself, unless the plan installs a bundle.
func (p *Plan) confirming(ctx context.Context, exchange transport.Exchange) transport.Exchange {
	if !p.confirms() {
		return exchange
	}
	// Each target has one result, so no node's confirmation waits for the observer.
	c := &confirmer{
		Exchange: exchange, plan: p,
		installed: make(chan installation, len(p.Targets)), events: make(chan transport.Event, len(p.Targets)),
	}
	ctx, c.stop = context.WithCancel(ctx)
	c.running.Go(func() { c.sortEvents(ctx) })
	c.running.Go(func() { c.confirmInGroups(ctx) })
	return c
}

// Events implements [transport.Exchange].
func (c *confirmer) Events() <-chan transport.Event { return c.events }

// Close implements [transport.Exchange].
func (c *confirmer) Close(outcomes []protocol.JobOutcome, complete bool) {
	c.stop()
	c.running.Wait()
	c.Exchange.Close(outcomes, complete)
}

func (c *confirmer) emit(ctx context.Context, event transport.Event) {
	select {
	case c.events <- event:
	case <-ctx.Done():
	}
}

func (c *confirmer) sortEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-c.Exchange.Events():
			if r := event.Result; r != nil && r.Outcome == protocol.OK && !c.isConfirmed(r.Data) {
				c.installed <- installation{TargetResult: *r, received: time.Now()}
			} else {
				c.emit(ctx, event)
			}
		}
	}
}

// isConfirmed reports whether a node's reply says that it had the bundle already.
func (c *confirmer) isConfirmed(data json.RawMessage) bool {
	var change bundle.Change
	return json.Unmarshal(data, &change) == nil && change.BundleID == c.plan.push.header.BundleID
}

func (c *confirmer) confirmInGroups(ctx context.Context) {
	for {
		group := map[string]installation{}
		for len(group) == 0 || len(c.installed) > 0 {
			select {
			case <-ctx.Done():
				return
			case node := <-c.installed:
				group[node.Identity] = node
			}
		}
		done := make(chan struct{})
		c.running.Go(func() {
			defer close(done)
			for c.confirm(ctx, group); len(group) > 0 && retry.Sleep(ctx, confirmDelay); {
				c.confirm(ctx, group)
			}
		})
		select {
		case <-done:
		case <-time.After(confirmDelay):
		}
	}
}

// confirm makes one call. It leaves in the group the nodes that are to be tried again.
func (c *confirmer) confirm(ctx context.Context, group map[string]installation) {
	p := c.plan
	req := Request{
		Selection: Selection{Collective: p.query.Collective, Nodes: slices.Collect(maps.Keys(group)), Online: new(false)},
		Agent:     bundle.Agent, Action: bundle.Confirm, Inputs: bundle.ConfirmInputs(p.push.header.BundleID),
		Reason: p.req.Reason, Timeout: confirmTimeout, TTL: p.req.TTL,
		Rollout:  Rollout{Batch: Count(0)}, // In place of default_batch_size.
		NoRecord: true, confirmation: true,
	}
	settle := func(answer Result) {
		node := group[answer.Sender]
		// A node may have been busy, or have died while it confirmed. Its agent then has no report.
		var report bundle.Report
		_ = json.Unmarshal(answer.Data, &report) // Without a report, it stays empty.
		if answer.Outcome == Failed && report.Highest == 0 {
			answer.Outcome = Silent
		}
		node.unsure = node.unsure || answer.Outcome == Silent
		group[answer.Sender] = node
		unreached := answer.Outcome == Silent || answer.Outcome == Down
		if unreached && time.Since(node.received) < confirmWindow {
			return
		}
		delete(group, answer.Sender)
		c.emit(ctx, transport.Event{Result: node.outcome(answer)})
	}
	if _, err := p.session.Call(ctx, req, Observer{Result: settle}); err != nil {
		for _, identity := range req.Nodes {
			settle(Result{Sender: identity, Outcome: Down, Message: err.Error()})
		}
	}
}

// outcome returns the node's result, given the last answer to its confirmation.
func (node installation) outcome(answer Result) *transport.TargetResult {
	r := node.TargetResult
	r.Elapsed += time.Since(node.received)
	switch {
	case answer.Outcome == OK:
		// A confirmation that was repeated says that it changed nothing.
		var change bundle.Change
		_ = json.Unmarshal(answer.Data, &change) // Fields that do not fit stay empty.
		change.Changed = true
		r.Data, _ = json.Marshal(change) // It was decoded from JSON.
		return &r
	case node.unsure && answer.Outcome != Failed:
		r.Outcome = protocol.Silent
		r.Message = fmt.Sprintf("it installed the bundle, and may have undone that, "+
			"because no confirmation was answered: %s", answer.Message)
	default:
		r.Outcome = protocol.Failed
		r.Message = fmt.Sprintf("it undoes the bundle, which could not be confirmed: %s", answer.Message)
	}
	// The node's reply said ok, so the job's record must get this outcome from the client.
	r.Status, r.Data, r.Replied = agents.OtherError, nil, false
	return &r
}
