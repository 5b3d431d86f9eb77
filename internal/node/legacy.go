package node

import (
	"context"
	"sync"

	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/legacy"
	"example.org/muster/internal/legacy/listener"
	"example.org/muster/internal/legacy/rubyagent"
)

// usesNATS reports whether the node connects to NATS.
func usesNATS(cfg *config.Config) bool { return config.Connector.Get(cfg) == "nats" }

// startLegacy listens on MCollective's middleware, where that is configured, and
// passes each request to [Node.Serve].
func (n *Node) startLegacy(_ context.Context, cfg *config.Config) (stop func(), err error) {
	if !legacy.Enabled(cfg) {
		return nil, nil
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
		return nil, err
	}
	return l.Close, nil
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
func legacyAgents(cfg *config.Config) []external.Kind { return []external.Kind{rubyagent.Kind(cfg)} }
