package broker

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/roster"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// maxNameListSize limits the size of a request that lists nodes.
const maxNameListSize = 32 << 20

func (b *Broker) serveRoster() error {
	conn := b.fleetConn // A restart replaces the field, perhaps while a handler still runs.
	opts := roster.Options{
		Store: b.store, Log: b.log, Broker: b.name(), ForgetAfter: config.BrokerForgetAfter.Get(b.cfg),
		Announce: func(e protocol.Event) { b.announce(conn, protocol.NodeEvents, e) },
	}
	if b.cluster != nil {
		opts.Cluster = &roster.Cluster{
			Conn:      b.brokersConn,
			Server:    b.server.ID(),
			Members:   b.members(),
			Routes:    b.server.newestRoutes,
			NamesFile: b.state.path(namesFile),
		}
	}
	b.roster = roster.New(opts)
	b.background(b.roster.Run)
	b.flushes = append(b.flushes, b.roster.Flush)

	bus.Handle(b.mux, protocol.KindNode, protocol.OpHello, protocol.MaxHello, b.hello)
	bus.Handle(b.mux, protocol.KindNode, protocol.OpRejoin, bus.SmallQuestion, b.rejoin)
	bus.Handle(b.mux, protocol.KindCaller, protocol.OpSelect, maxNameListSize,
		func(ctx context.Context, _ protocol.Peer, q protocol.Query) (protocol.RosterAnswer, error) {
			return b.roster.Select(ctx, &q)
		})
	bus.Handle(b.mux, protocol.KindCaller, protocol.OpFacts, maxNameListSize,
		func(ctx context.Context, from protocol.Peer, q protocol.FactsQuery) (protocol.FactsPage, error) {
			if !b.accessControl.MayReadAll(from.Name) {
				return protocol.FactsPage{Withheld: true}, nil
			}
			return b.roster.Facts(ctx, &q)
		})
	bus.Handle(b.mux, protocol.KindCaller, protocol.OpPresence, maxNameListSize,
		func(_ context.Context, _ protocol.Peer, q protocol.PresenceQuery) (protocol.Presence, error) {
			return b.roster.Presence(q), nil
		})
	bus.Handle(b.mux, protocol.KindCaller, protocol.OpForget, maxNameListSize,
		func(ctx context.Context, from protocol.Peer, q protocol.Forget) (protocol.Forgotten, error) {
			if err := b.requireAdmin(from); err != nil {
				return protocol.Forgotten{}, err
			}
			return b.roster.Forget(ctx, q.Names)
		})
	if b.cluster != nil {
		return b.roster.Join()
	}
	return nil
}

func (b *Broker) hello(_ context.Context, from protocol.Peer, hello protocol.Hello) (protocol.Welcome, error) {
	c := b.auth.connection(hello.Connection)
	if c == nil || c.grant.Peer != from || c.instance != hello.Instance {
		return protocol.Welcome{}, &protocol.Refusal{
			Code:    protocol.CodeForbidden,
			Message: "that connection is not this node's",
		}
	}
	size := len(hello.Registration)
	for _, schema := range hello.Schemas {
		size += len(schema)
	}
	if !b.peerLimiter.allowHello(from, size) {
		return protocol.Welcome{}, &protocol.Refusal{Code: protocol.CodeBusy, Message: "this node registers too often"}
	}
	welcome, err := b.roster.Hello(roster.Connection{
		Target: protocol.Target{Identity: from.Name, Instance: c.instance},
		ID:     c.id, Address: c.address, Open: func() bool { return !c.closed.Load() },
	}, &hello)
	welcome.KeepsFeatures = true
	if errors.Is(err, roster.ErrMalformed) {
		return welcome, bus.Misconduct{Err: err}
	}
	if err == nil && !welcome.NeedRegistration {
		b.jobs.Arrived(from.Name, hello.Instances)
	}
	return welcome, err
}

// rejoin registers a node only if it has missed nothing, because its queued jobs are then delivered.
func (b *Broker) rejoin(ctx context.Context, from protocol.Peer, q protocol.Rejoin) (no protocol.Rejoined, _ error) {
	if q.Revocations != nil && *q.Revocations != b.registrar.RevocationsDigest() {
		return no, nil
	}
	if q.Bundles != nil {
		missed, err := b.bundles.Current(ctx, from, *q.Bundles)
		if err != nil || len(missed.Bundles) > 0 {
			return no, err
		}
	}
	welcome, err := b.hello(ctx, from, q.Hello)
	return protocol.Rejoined{Registered: welcome.Done()}, err
}

// requireAdmin returns a refusal unless the peer is an administrator.
func (b *Broker) requireAdmin(from protocol.Peer) error {
	if from.Kind != protocol.KindCaller || !b.accessControl.IsAdmin(from.Name) {
		return &protocol.Refusal{
			Code:    protocol.CodeForbidden,
			Message: "only an administrator may do that, and " + from.Name + " is not in broker.admins",
		}
	}
	return nil
}

// publish sends an event or a notice to its subscribers on every broker. Delivery
// is best effort, so errors are ignored.
func publish[T protocol.Event | protocol.Notice](conn *nats.Conn, subject string, message T) {
	if data, err := json.Marshal(message); err == nil {
		_ = conn.Publish(subject, data)
	}
}
