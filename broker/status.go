package broker

import (
	"context"
	"time"

	"example.org/muster/broker/internal/roster"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func (b *Broker) serveOps() error {
	const maxQuestion = 1 << 10
	for _, kind := range []protocol.Kind{protocol.KindNode, protocol.KindCaller} {
		bus.Handle(b.mux, kind, protocol.OpHealth, maxQuestion,
			func(context.Context, protocol.Peer, struct{}) (protocol.Health, error) { return b.health(), nil })
	}
	return nil
}

func (b *Broker) health() protocol.Health {
	health := protocol.Health{Clock: protocol.Millis(time.Now().UnixMilli()), Brokers: 1, Members: 1}
	if b.cluster != nil {
		health.Brokers, health.Members = 1+b.roster.Peers(), len(b.cluster.members)
	}
	if err := b.store.Check(); err != nil {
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
func (b *Broker) Status() Status {
	status := Status{Health: b.health(), Nodes: b.roster.Count(), Connections: b.engine.NumClients(), SlowConsumers: b.engine.NumSlowConsumers()}
	if own := b.gate.Credential(); own != nil {
		status.Expires = own.Pair().Leaf.NotAfter
	}
	return status
}
