package legacy

import (
	"context"
	"errors"
	"fmt"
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
		connected = err == nil
		if !connected {
			failures++
			if failures == len(options.Pool) {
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
