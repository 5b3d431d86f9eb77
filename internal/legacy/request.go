package legacy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/wire/protocol"
)

// A pendingRequest is a message with one request id. It can be sent any number of times.
type pendingRequest struct {
	caller  *Caller
	request wire.Request
	inbox   string
}

// prepare builds a request, and starts passing its answers to onAnswer, which must not
// block. The caller must close the request.
func (c *Caller) prepare(
	ctx context.Context, id, collective string, ttl time.Duration, call wire.Call,
	onAnswer func(string, wire.Answer),
) (*pendingRequest, error) {
	if !slices.Contains(config.Collectives.Get(c.cfg), collective) {
		return nil, fmt.Errorf("%s is not among the collectives in %s", collective, c.cfg.File())
	}
	body, err := call.Body(c.Caller())
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	inbox, known := c.inboxes[collective]
	if !known {
		inbox = c.link.Inbox(collective)
		c.inboxes[collective] = inbox
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	if err := c.link.Subscribe(ctx, inbox); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[id] = onAnswer
	return &pendingRequest{c, wire.Request{
		ID: id, Sender: config.Identity.Get(c.cfg), Collective: collective, Agent: call.Agent, TTL: ttl, Body: body,
	}, inbox.Name}, nil
}

func (q *pendingRequest) close() {
	q.caller.mu.Lock()
	defer q.caller.mu.Unlock()
	delete(q.caller.listeners, q.request.ID)
}

// errMaybeSent marks a failure after which the last message may still have been sent.
var errMaybeSent = errors.New("sending failed")

// send sends to the named nodes in order, or to all if names is nil, and returns
// how many of the names it got to. A message always names its targets, so that no
// node that missed discovery runs it.
func (q *pendingRequest) send(ctx context.Context, test wire.Filter, names []string) (tried int, err error) {
	cfg, to := q.caller.cfg, middleware.Address{Collective: q.request.Collective, Name: q.request.Agent}
	if names == nil {
		return 0, q.publish(ctx, to, test, nil)
	}
	size := namesPerBroadcast
	if config.DirectAddressing.Get(cfg) && len(names) <= config.DirectAddressingThreshold.Get(cfg) {
		to.For, size = middleware.OneNode, 1
	}
	for group := range slices.Chunk(names, size) {
		if to.For == middleware.OneNode {
			to.Name = group[0]
		}
		err = q.publish(ctx, to, test, group)
		if err == nil || errors.Is(err, errMaybeSent) {
			tried += len(group)
		}
		if err != nil {
			break
		}
	}
	return tried, err
}

func (q *pendingRequest) publish(ctx context.Context, to middleware.Address, test wire.Filter, names []string) error {
	ctx, cancel := context.WithTimeout(ctx, config.ConnectionTimeout.Get(q.caller.cfg))
	defer cancel()
	if err := q.caller.link.Wait(ctx); err != nil {
		return err
	}
	request := q.request
	request.Filter, request.Time = test.Value(names), time.Now()
	sealed, err := q.caller.security.SealRequest(request)
	if err != nil {
		return err
	}
	if len(sealed) > protocol.MaxRequest {
		return fmt.Errorf("the request is larger than the limit of %d MiB", protocol.MaxRequest>>20)
	}
	if err := q.caller.link.Publish(ctx, middleware.Outgoing{
		To: to, ReplyTo: q.inbox, TTL: request.TTL, Body: sealed,
	}); err != nil {
		return fmt.Errorf("%w: %w", errMaybeSent, err)
	}
	return nil
}
