package broker

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/events"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// maxEventsSize is the most bytes that the stored events take.
const maxEventsSize = 32 << 20

// serveEvents must follow the services that announce events, because their last writes can add some.
func (b *Broker) serveEvents() error {
	maxAge := config.BrokerEventsMaxAge.Get(b.cfg)
	writer := events.Writer{
		ID: b.server.ID(), Name: b.name(), IsCoordinator: b.roster.IsCoordinator, OwesEvents: b.roster.OwesEvents,
	}
	if b.cluster != nil {
		writer.Peers = b.roster.Cluster.Routes
	}
	log := events.New(events.Options{
		Store: b.store, Queue: b.events, Writer: writer, Log: b.log, MayReadAll: b.accessControl.MayReadAll,
		// Watchers also poll, so this may be lost.
		Written: func() { _ = b.fleetConn.Publish(protocol.EventsStored, nil) },
		MaxAge:  maxAge, MaxSize: min(maxEventsSize, b.space.Own().Size/32),
	})
	bus.Handle(b.mux, protocol.KindCaller, protocol.OpEvents, bus.SmallQuestion, log.Read)
	b.background(log.Run)
	b.flushes = append(b.flushes, log.Close)
	b.every(min(30*time.Second, max(maxAge/2, time.Second)), func(ctx context.Context) {
		if !b.roster.IsCoordinator() || b.store.Check() != nil {
			return
		}
		if err := log.Sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			b.log.Warn().Err(err).Msg("cannot drop old events")
		}
	})
	return nil
}

// announce queues an event for the store. It also publishes it, for watchers that have no position.
func (b *Broker) announce(conn *nats.Conn, subject string, e protocol.Event) {
	b.events.Add(e)
	e.Stored = true
	publish(conn, subject, e)
}
