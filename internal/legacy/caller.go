package legacy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// namesPerBroadcast keeps a request that names its targets well under 1 MiB.
const namesPerBroadcast = 1000

// A Caller is a client's transport over MCollective's middleware.
type Caller struct {
	cfg      *config.Config
	warn     func(string)
	security *wire.Security
	link     *middleware.Link
	schemas  schemaCache

	mu        sync.Mutex
	inboxes   map[string]middleware.Address // By collective.
	listeners map[string]func(sender string, a wire.Answer)
}

// Connect returns once a server of the pool has taken the login.
func Connect(ctx context.Context, cfg *config.Config, user trust.Options) (*Caller, error) {
	security, options, err := Settings(cfg, user)
	if err != nil {
		return nil, err
	}
	c := &Caller{
		cfg: cfg, warn: user.Warn, security: security,
		inboxes: map[string]middleware.Address{}, listeners: map[string]func(string, wire.Answer){},
	}
	ctx, cancel := context.WithTimeout(ctx, config.ConnectionTimeout.Get(cfg))
	defer cancel()
	// A server that never answers must leave time for the others.
	options.DialTimeout = min(options.DialTimeout, config.ConnectionTimeout.Get(cfg)/time.Duration(len(options.Pool)))
	options.MaxBody, options.Deliver = protocol.MaxResult+protocol.MaxRequest, c.receive
	failures, connected := 0, false
	options.Changed = func(address string, err error) {
		if connected && err != nil {
			c.warn(fmt.Sprintf("%s: %v", address, err))
		}
		if connected = err == nil; !connected {
			if failures++; failures == len(options.Pool) {
				cancel()
			}
		}
	}
	c.link = middleware.Open(options)
	if err := c.link.Wait(ctx); err != nil {
		c.link.Close()
		return nil, err
	}
	return c, nil
}

// Caller is the id that nodes will see.
func (c *Caller) Caller() string { return c.security.Caller }

// Begin returns c: the old protocol signs each message, and has no sessions.
func (c *Caller) Begin(transport.Scope) transport.Session { return c }

// Broker always fails, because the middleware only carries messages.
func (c *Caller) Broker() (transport.Broker, error) {
	return nil, errors.New("this needs a Muster broker; MCollective's middleware has no roster or store")
}

// Close disconnects.
func (c *Caller) Close() { c.link.Close() }

func (c *Caller) receive(m middleware.Incoming) {
	if m.Err != nil {
		c.warn("a reply was dropped: " + m.Err.Error())
		return
	}
	reply, err := c.security.OpenReply(m.Body)
	var answer wire.Answer
	if err == nil {
		answer, err = reply.Answer()
	}
	if err != nil {
		c.warn(fmt.Sprintf("a reply that claims to be from %q was dropped: %v", reply.Sender, err))
		return
	}
	c.mu.Lock()
	listener := c.listeners[reply.ID]
	c.mu.Unlock()
	if listener != nil {
		listener(reply.Sender, answer)
	}
}

// A question is one request id, ready to be sent any number of times.
type question struct {
	caller  *Caller
	request wire.Request
	inbox   string
}

// prepare starts to pass the answers to a call to heard, which must not block.
// The question is to be closed.
func (c *Caller) prepare(ctx context.Context, id, collective string, ttl time.Duration, call wire.Call, heard func(string, wire.Answer)) (*question, error) {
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
	c.listeners[id] = heard
	return &question{c, wire.Request{ID: id, Sender: config.Identity.Get(c.cfg), Collective: collective, Agent: call.Agent, TTL: ttl, Body: body}, inbox.Name}, nil
}

func (q *question) close() {
	q.caller.mu.Lock()
	defer q.caller.mu.Unlock()
	delete(q.caller.listeners, q.request.ID)
}

// errInDoubt marks a failure after which the last message may have left all the same.
var errInDoubt = errors.New("sending failed")

// send sends to the named nodes in order, or to all if names is nil, and returns
// how many of the names it got to. A message always names its targets, so that no
// node that missed discovery runs it.
func (q *question) send(ctx context.Context, test wire.Filter, names []string) (tried int, err error) {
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
		if err = q.publish(ctx, to, test, group); err == nil || errors.Is(err, errInDoubt) {
			tried += len(group)
		}
		if err != nil {
			break
		}
	}
	return tried, err
}

func (q *question) publish(ctx context.Context, to middleware.Address, test wire.Filter, names []string) error {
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
	if err := q.caller.link.Publish(ctx, middleware.Outgoing{To: to, ReplyTo: q.inbox, TTL: request.TTL, Body: sealed}); err != nil {
		return fmt.Errorf("%w: %w", errInDoubt, err)
	}
	return nil
}
