// Package caller is the client's end of Muster's own wire. It selects nodes,
// signs and sends requests, and turns verified frames into outcomes.
package caller

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// A Caller is the [transport.Transport] on NATS.
type Caller struct {
	cfg      *config.Config
	link     *bus.Link
	provider security.Provider
	inbox    string
	isBroker bool
	warn     func(string)
	// Each of these is said once.
	noRoster, noRecord sync.Once
}

// Connect loads the caller's credentials and connects to a broker.
func Connect(ctx context.Context, cfg *config.Config, user trust.Options) (*Caller, error) {
	provider, err := trust.Provider(cfg, user)
	if err != nil {
		return nil, err
	}
	endpoints, err := trust.Endpoints(cfg)
	if err != nil {
		return nil, err
	}
	_, name, _ := strings.Cut(provider.Name(), "=")
	link, err := bus.Dial(ctx, bus.Options{
		Endpoints: endpoints, Randomize: config.NATSRandomize.Get(cfg), Timeout: config.ConnectionTimeout.Get(cfg),
		Claim: protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller, Name: name}},
	})
	if err != nil {
		return nil, err
	}
	c := &Caller{cfg: cfg, link: link, provider: provider, warn: user.Warn}
	conn, err := c.conn(ctx)
	if err != nil {
		link.Close()
		return nil, err
	}
	c.inbox, c.isBroker = conn.Peer().Name, conn.IsBroker()
	return c, nil
}

// Caller implements [transport.Transport].
func (c *Caller) Caller() string { return c.provider.Name() }

// Begin implements [transport.Transport].
func (c *Caller) Begin(scope transport.Scope) transport.Session {
	return &session{Caller: c, scope: scope}
}

// Close implements [transport.Transport].
func (c *Caller) Close() {
	c.link.Close()
	if closer, ok := c.provider.(io.Closer); ok {
		closer.Close()
	}
}

// Link returns the connection to the brokers.
func (c *Caller) Link() *bus.Link { return c.link }

// failover is how long a command waits for a broker that it has lost, or for
// the brokers to elect a leader of the store.
const failover = 10 * time.Second

// conn returns the live connection, waiting through a failover.
func (c *Caller) conn(ctx context.Context) (*bus.Conn, error) {
	if conn, err := c.link.Current(); err == nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(ctx, failover)
	defer cancel()
	return c.link.Await(ctx)
}

// Ask is [bus.Ask] for a question that is safe to repeat. It asks again while a
// failover may be the cause of an error.
func Ask[Q, A any](ctx context.Context, c *Caller, op protocol.Op[Q, A], question Q) (A, error) {
	for deadline := time.Now().Add(failover); ; {
		answer, err := bus.Ask(ctx, c.link, op, question)
		passing := errors.Is(err, bus.ErrDisconnected) || refused(err, protocol.CodeNoStore) || refused(err, protocol.CodeBusy)
		if !passing || time.Now().After(deadline) || !retry.Sleep(ctx, 100*time.Millisecond) {
			return answer, err
		}
	}
}

func refused(err error, code protocol.Code) bool {
	refusal, ok := errors.AsType[*protocol.Refusal](err)
	return ok && refusal.Code == code
}
