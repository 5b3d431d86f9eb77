package node

import (
	"cmp"
	"context"
	"sync"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/legacy"
	"example.org/muster/internal/legacy/listener"
	"example.org/muster/internal/legacy/rubyagent"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/wire/bus"
)

// usesNATS reports whether the node connects to NATS.
func usesNATS(cfg *config.Config) bool { return config.Connector.Get(cfg) == "nats" }

// startLegacy listens on MCollective's middleware, where that is configured, and
// passes each request to [Node.Serve].
func (n *Node) startLegacy(cfg *config.Config) error {
	if !legacy.Enabled(cfg) {
		return nil
	}
	joined := sync.OnceFunc(func() { close(n.registrar.joined) })
	l, err := listener.Listen(cfg, listener.Node{
		Log:      n.log,
		Serve:    func(r *listener.Request) { n.Serve(legacyRequest{r}) },
		Agents:   func() []string { return n.components.Load().agents.Load().names },
		Snapshot: func() *factsource.Snapshot { return n.components.Load().facts.Current() },
		Connected: func(address string) {
			if address != "" && !usesNATS(cfg) {
				joined()
			}
		},
	})
	if err != nil {
		return err
	}
	n.legacyListener.Store(l)
	return nil
}

// checkBroker checks the node's connection to NATS or, if it uses none, to MCollective's middleware.
func (n *Node) checkBroker(ctx context.Context) error {
	if n.link != nil {
		return n.link.Check(ctx)
	}
	if l := n.legacyListener.Load(); l != nil {
		return l.Check(ctx)
	}
	return bus.ErrDisconnected
}

// A legacyRequest is an [Incoming] request in MCollective's protocol, which addresses
// nodes only by filter and has no live output.
type legacyRequest struct{ request *listener.Request }

func (a legacyRequest) Size() int           { return a.request.Size }
func (a legacyRequest) Output(bool, []byte) {}
func (a legacyRequest) Reply(answer Answer) { a.request.Reply(answer.ResultHeader, answer.Data) }

func (a legacyRequest) Open() (Decoded, error) {
	r := a.request
	return Decoded{Call: r.Call, Via: r.Via, Issued: r.Issued, Expires: r.Expires, ForMe: true, Broadcast: true}, r.Err
}

// legacyAgents returns the further kinds of agent that libdir may hold.
func (c *components) legacyAgents() []external.Kind {
	return []external.Kind{rubyagent.Kind(c.cfg, func() map[string]agents.Agent {
		// Until the libdirs have been scanned once, there are only the compiled-in agents.
		active := map[string]agents.Agent{}
		for name, a := range cmp.Or(c.agents.Load(), &c.compiled).active {
			active[name] = a.Agent
		}
		return active
	})}
}

// withRubyTypes lets a Ruby agent exchange values with a legacy request's caller as they are.
func withRubyTypes(ctx context.Context, in Incoming) context.Context {
	if legacy, ok := in.(legacyRequest); ok {
		return wire.WithTyped(ctx, legacy.request.Typed())
	}
	return ctx
}
