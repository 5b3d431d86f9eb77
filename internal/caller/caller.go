// Package caller is the operator's end of Muster's own protocol. It selects nodes, signs
// and sends requests, and turns verified frames into outcomes. It also makes every request
// from a client to the broker, and repeats it after a failover; see [Ask].
package caller

import (
	"context"
	"io"
	"strings"
	"sync"

	"example.org/muster/internal/config"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// A Caller is the [transport.Transport] and the [transport.Broker] on NATS.
type Caller struct {
	cfg      *config.Config
	link     *bus.Link
	provider security.Provider
	inbox    string
	isBroker bool
	warn     func(string)
	// These make sure that each warning is given only once.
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
		Endpoints: endpoints,
		Randomize: config.NATSRandomize.Get(cfg),
		Timeout:   config.ConnectionTimeout.Get(cfg),
		Claim:     protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller, Name: name}},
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
	// A provider that has state to save is an io.Closer, as [security.Provider] documents.
	if closer, ok := c.provider.(io.Closer); ok {
		closer.Close()
	}
}

// Broker implements [transport.Transport]. On a stock NATS server, each of the broker's
// methods returns [bus.ErrStockServer].
func (c *Caller) Broker() (transport.Broker, error) { return c, nil }

// Connected reports whether a broker is connected at this moment.
func (c *Caller) Connected() bool {
	_, err := c.link.Current()
	return err == nil
}
