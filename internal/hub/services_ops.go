package hub

import (
	"context"
	"time"

	"example.org/muster/internal/bus"
	"example.org/muster/internal/protocol"
	"example.org/muster/internal/roster"
)

func (h *Hub) serveOps() error {
	const maxQuestion = 1 << 10
	for _, kind := range []protocol.Kind{protocol.KindNode, protocol.KindCaller} {
		bus.Handle(h.mux, kind, protocol.OpHealth, maxQuestion,
			func(context.Context, protocol.Peer, struct{}) (protocol.Health, error) { return h.health(), nil })
	}
	return nil
}

func (h *Hub) health() protocol.Health {
	health := protocol.Health{Clock: protocol.Millis(time.Now().UnixMilli()), Brokers: 1, Members: 1}
	if h.cluster != nil {
		health.Brokers, health.Members = 1+h.roster.Peers(), len(h.cluster.members)
	}
	if err := h.store.Check(); err != nil {
		health.Store = err.Error()
	}
	return health
}

// Status is how a broker is doing.
type Status struct {
	protocol.Health
	Nodes roster.Counts
	// Connections counts nodes, callers and the broker's own few.
	Connections int
	// SlowConsumers counts the connections that were cut for not reading.
	SlowConsumers int64
	// Expires is when the broker's certificate does, or zero without TLS.
	Expires time.Time
}

// Status returns the broker's present state.
func (h *Hub) Status() Status {
	status := Status{Health: h.health(), Nodes: h.roster.Count(), Connections: h.engine.NumClients(), SlowConsumers: h.engine.NumSlowConsumers()}
	if own := h.gate.Credential(); own != nil {
		status.Expires = own.Pair().Leaf.NotAfter
	}
	return status
}
