// Package listener receives a node's requests from MCollective's middleware, sends the
// replies, and registers the node there.
package listener

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/legacy"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

const (
	// maxInFlight is the most requests that are handled at once.
	maxInFlight = 256
	// agentPollInterval is how often the listener looks for new agents to subscribe for.
	agentPollInterval = 2 * time.Second
	// sendTimeout is how long a message waits for the middleware to return.
	sendTimeout = 30 * time.Second
)

// A Node is what a Listener serves. Its functions are called concurrently.
type Node struct {
	Log zerolog.Logger
	// Serve passes a request through the node's pipeline.
	Serve    func(*Request)
	Agents   func() []string
	Snapshot func() *factsource.Snapshot
	// Connected is called with the server's address on each connection, and with "" on each
	// disconnection.
	Connected func(address string)
}

// A Listener takes a node's requests from MCollective's middleware.
type Listener struct {
	cfg      *config.Config
	node     Node
	security *wire.Security
	link     *middleware.Link
	inFlight chan struct{}
	linked   chan struct{} // Closed once link is set.

	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Listen returns without waiting for the middleware, and reconnects for ever.
func Listen(cfg *config.Config, node Node) (*Listener, error) {
	security, options, err := legacy.Settings(cfg, trust.Options{Warn: func(w string) { node.Log.Warn().Msg(w) }})
	if err != nil {
		return nil, err
	}
	l := &Listener{
		cfg: cfg, node: node, security: security, inFlight: make(chan struct{}, maxInFlight),
		linked: make(chan struct{}),
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	options.MaxBody, options.Deliver = protocol.MaxRequest, l.receive
	lastFailure := map[string]string{}
	options.Changed = func(address string, err error) {
		log := node.Log.With().Str("connector", cfg.LegacyConnector()).Str("server", address).Logger()
		if err == nil {
			clear(lastFailure)
			node.Connected(address)
			log.Info().Msg("listening on MCollective's middleware")
			return
		}
		node.Connected("")
		if lastFailure[address] != err.Error() {
			lastFailure[address] = err.Error()
			log.Warn().Err(err).Msg("not connected to MCollective's middleware")
		}
	}
	names := node.Agents()
	l.link = middleware.Open(options, l.addresses(names)...)
	close(l.linked)
	l.background.Go(func() { l.subscribeNewAgents(names) })
	if config.RegisterInterval.Get(cfg) > 0 {
		l.background.Go(l.register)
	}
	return l, nil
}

// Check returns nil if the connection to the middleware still answers, and a new one can be opened.
func (l *Listener) Check(ctx context.Context) error { return l.link.Check(ctx) }

// Close disconnects.
func (l *Listener) Close() {
	l.stop()
	l.link.Close()
	l.background.Wait()
}

// addresses returns what the node subscribes to. The discovery address comes last, so that
// a node that can be discovered can also receive the call.
func (l *Listener) addresses(agentNames []string) (all []middleware.Address) {
	for _, collective := range config.Collectives.Get(l.cfg) {
		if config.DirectAddressing.Get(l.cfg) {
			all = append(all, middleware.Address{
				For: middleware.OneNode, Collective: collective, Name: config.Identity.Get(l.cfg),
			})
		}
		for _, name := range append(slices.Clone(agentNames), protocol.PingAgent) {
			all = append(all, middleware.Address{For: middleware.Everyone, Collective: collective, Name: name})
		}
	}
	return all
}

func (l *Listener) subscribeNewAgents(known []string) {
	for retry.Sleep(l.ctx, agentPollInterval) {
		names := l.node.Agents()
		if slices.Equal(names, known) {
			continue
		}
		known = names
		for _, address := range l.addresses(names) {
			ctx, cancel := context.WithTimeout(l.ctx, sendTimeout)
			if err := l.link.Subscribe(ctx, address); err != nil {
				l.node.Log.Warn().Err(err).Str("agent", address.Name).Msg("cannot listen for an agent until the " +
					"next connection")
			}
			cancel()
		}
	}
}

func (l *Listener) receive(m middleware.Incoming) {
	<-l.linked
	select {
	case l.inFlight <- struct{}{}:
	case <-l.ctx.Done():
		return
	}
	go func() {
		defer func() { <-l.inFlight }()
		r := &Request{
			Via:  "legacy " + l.cfg.LegacyConnector() + " " + l.security.Scheme,
			Size: len(m.Body), Err: m.Err, listener: l, replyTo: m.ReplyTo,
		}
		if r.Err == nil {
			r.Err = r.read(m.Body)
		}
		if !errors.Is(r.Err, errForOthers) {
			l.node.Serve(r)
		}
	}()
}

func (l *Listener) publish(m middleware.Outgoing) error {
	ctx, cancel := context.WithTimeout(l.ctx, sendTimeout)
	defer cancel()
	return l.link.Publish(ctx, m)
}
