package hub

import (
	"context"
	"encoding/json"
	"errors"

	"example.org/muster/internal/bus"
	"example.org/muster/internal/protocol"
	"example.org/muster/internal/roster"
)

// maxNames bounds a question that lists nodes.
const maxNames = 32 << 20

func (h *Hub) serveRoster() error {
	opts := roster.Options{
		Store: h.store, Log: h.log, Broker: h.Name(), ForgetAfter: h.cfg.Duration("broker.forget_after"),
		Announce: func(e protocol.Event) { publish(h, protocol.NodeEvents, e) },
	}
	if h.cluster != nil {
		opts.Cluster = &roster.Cluster{Conn: h.inner, Server: h.engine.ID(), Linked: h.engine.linked, NamesFile: h.state.path(namesFile)}
	}
	h.roster = roster.New(opts)
	h.background(h.roster.Run)
	h.flushes = append(h.flushes, h.roster.Flush)

	bus.Handle(h.mux, protocol.KindNode, protocol.OpHello, protocol.MaxHello, h.hello)
	bus.Handle(h.mux, protocol.KindCaller, protocol.OpSelect, maxNames,
		func(ctx context.Context, _ protocol.Peer, q protocol.Query) (protocol.Selection, error) {
			return h.roster.Select(ctx, &q)
		})
	bus.Handle(h.mux, protocol.KindCaller, protocol.OpPresence, maxNames,
		func(_ context.Context, _ protocol.Peer, q protocol.PresenceQuery) (protocol.Presence, error) {
			return h.roster.Presence(q.Names), nil
		})
	bus.Handle(h.mux, protocol.KindCaller, protocol.OpForget, maxNames,
		func(ctx context.Context, from protocol.Peer, q protocol.Forget) (protocol.Forgotten, error) {
			if err := h.requireAdmin(from); err != nil {
				return protocol.Forgotten{}, err
			}
			return h.roster.Forget(ctx, q.Names)
		})
	if h.cluster != nil {
		return h.roster.Join()
	}
	return nil
}

func (h *Hub) hello(_ context.Context, from protocol.Peer, hello protocol.Hello) (protocol.Welcome, error) {
	c := h.door.connection(hello.Connection)
	if c == nil || c.grant.Peer != from || c.instance != hello.Instance {
		return protocol.Welcome{}, &protocol.Refusal{Code: protocol.CodeForbidden, Message: "that connection is not this node's"}
	}
	size := len(hello.Registration)
	for _, schema := range hello.Schemas {
		size += len(schema)
	}
	if !h.guard.allowHello(from, size) {
		return protocol.Welcome{}, &protocol.Refusal{Code: protocol.CodeBusy, Message: "this node registers too often"}
	}
	welcome, err := h.roster.Hello(roster.Connection{
		Target: protocol.Target{Identity: from.Name, Instance: c.instance},
		ID:     c.id, Address: c.address, Open: func() bool { return !c.gone.Load() },
	}, &hello)
	if errors.Is(err, roster.ErrMalformed) {
		return welcome, bus.Misconduct{Err: err}
	}
	if err == nil && !welcome.NeedRegistration {
		h.jobs.Arrived(from.Name)
	}
	return welcome, err
}

// requireAdmin returns a refusal unless the peer is an administrator.
func (h *Hub) requireAdmin(from protocol.Peer) error {
	if from.Kind != protocol.KindCaller || !h.gate.Admin(from.Name) {
		return &protocol.Refusal{Code: protocol.CodeForbidden, Message: "only an administrator may do that, and " + from.Name + " is not in broker.admins"}
	}
	return nil
}

// publish sends an event or a notice to its subscribers on every broker. Both
// are hints, so one that is lost is not reported.
func publish[T protocol.Event | protocol.Notice](h *Hub, subject string, message T) {
	if data, err := json.Marshal(message); err == nil {
		_ = h.fleet.Publish(subject, data)
	}
}
