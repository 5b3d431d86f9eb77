package legacy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

func needsNATS(what string) error {
	return errors.New(what + " needs connector = nats; MCollective's protocol cannot carry it")
}

// Open implements [transport.Session]. It refuses the features that an MCollective node
// would ignore. For example, such a node would really run a dry run.
func (c *Caller) Open(ctx context.Context, o transport.CallSpec) (transport.Exchange, error) {
	switch {
	case o.Call.Mode != protocol.ModeRun:
		return nil, needsNATS("a dry run")
	case len(o.Call.Secrets) > 0:
		return nil, needsNATS("a secret reference")
	case o.Call.Attachment != nil:
		return nil, needsNATS("an attachment")
	case o.MustRecord && (o.Batched || !o.Call.Detached):
		return nil, needsNATS("a queued call")
	}
	given := agents.Inputs{}
	maps.Copy(given, o.Call.Inputs)
	maps.Copy(given, o.Sensitive)
	inputs, err := c.convertInputs(ctx, o.Call.Agent, o.Call.Action, given)
	if err != nil {
		return nil, err
	}
	// There is room for every result, so that nothing waits on the reader.
	x := &exchange{
		timeout: o.Timeout, detached: o.Call.Detached, events: make(chan transport.Event, len(o.Live)+1),
		waiting: map[string]waiter{}, ready: o.Ready,
	}
	call := wire.Call{Agent: o.Call.Agent, Action: o.Call.Action, Inputs: inputs, NoReply: o.Call.Detached}
	x.pendingRequest, err = c.prepare(ctx, o.Call.ID, o.Call.Collective, o.TTL, call, func(sender string, a wire.Answer) {
		x.report(transport.TargetResult{
			Identity: sender, Outcome: a.Outcome, Status: a.Status, Message: a.Message, Data: a.Data, Replied: true,
		})
	})
	if err != nil {
		return nil, err
	}
	return x, nil
}

type exchange struct {
	pendingRequest *pendingRequest
	timeout        time.Duration
	detached       bool // The nodes are asked not to reply.
	events         chan transport.Event
	ready          func() error // It may be nil.

	mu      sync.Mutex
	waiting map[string]waiter
}

type waiter struct {
	since time.Time
	timer *time.Timer // Nil until the request has been sent.
}

func (x *exchange) Send(ctx context.Context, identities []string) (down []string, err error) {
	if len(identities) == 0 {
		return nil, nil
	}
	if x.ready != nil && !x.detached {
		if err := x.ready(); err != nil {
			return nil, err
		}
	}
	x.mu.Lock()
	for _, name := range identities {
		x.waiting[name] = waiter{since: time.Now()}
	}
	x.mu.Unlock()

	tried, err := x.pendingRequest.send(ctx, wire.Filter{}, identities)
	if tried > 0 {
		for _, name := range identities[tried:] {
			x.report(transport.Unanswered(name, protocol.Down, fmt.Sprintf("not sent: %v", err)))
		}
		down, err = identities[tried:], nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, name := range identities {
		if w, unanswered := x.waiting[name]; err != nil || x.detached {
			delete(x.waiting, name)
		} else if unanswered {
			w.timer = time.AfterFunc(x.timeout, func() {
				x.report(transport.Unanswered(name, protocol.Silent, fmt.Sprintf("no reply within %v", x.timeout)))
			})
			x.waiting[name] = w
		}
	}
	return down, err
}

// report passes on the first result of a node that was sent the call.
func (x *exchange) report(r transport.TargetResult) {
	x.mu.Lock()
	defer x.mu.Unlock()
	w, awaited := x.waiting[r.Identity]
	if !awaited {
		return
	}
	delete(x.waiting, r.Identity)
	if w.timer != nil {
		w.timer.Stop()
	}
	if r.Replied {
		r.Elapsed = time.Since(w.since)
	}
	x.events <- transport.Event{Result: &r}
}

func (x *exchange) Queue(context.Context, []protocol.QueueLimit, time.Duration) error {
	return needsNATS("a queued call")
}

func (x *exchange) Expiry() security.Expiry { return security.Expiry{} }

func (x *exchange) Events() <-chan transport.Event { return x.events }

func (x *exchange) Close([]protocol.JobOutcome, bool) {
	x.pendingRequest.close()
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, w := range x.waiting {
		if w.timer != nil {
			w.timer.Stop()
		}
	}
	clear(x.waiting)
}
