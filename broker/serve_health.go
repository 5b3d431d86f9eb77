package broker

import (
	"context"
	"time"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func (b *Broker) serveHealth() error {
	const maxQuestion = 1 << 10
	for _, kind := range []protocol.Kind{protocol.KindNode, protocol.KindCaller} {
		bus.Handle(b.mux, kind, protocol.OpHealth, maxQuestion,
			func(context.Context, protocol.Peer, struct{}) (protocol.Health, error) { return b.health(), nil })
		bus.Handle(b.mux, kind, protocol.OpPeers, maxQuestion,
			func(context.Context, protocol.Peer, protocol.None) (protocol.Peers, error) {
				return protocol.Peers{Servers: append(b.roster.PeerServers(), b.server.ID()), Members: b.members()}, nil
			})
	}
	return nil
}

func (b *Broker) health() protocol.Health {
	health := protocol.Health{Clock: protocol.Millis(time.Now().UnixMilli()), Brokers: 1, Members: 1}
	if b.cluster != nil {
		health.Brokers, health.Members = 1+b.roster.Peers(), len(b.cluster.members)
	}
	health.Store = b.storeProblem()
	return health
}
