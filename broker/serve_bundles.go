package broker

import (
	"context"
	"time"

	"example.org/muster/broker/internal/bundles"
	"example.org/muster/internal/wire/protocol"
)

func (b *Broker) serveBundles() error {
	b.bundles = bundles.Serve(b.mux, bundles.Options{
		Store: b.store, Roster: b.roster, Log: b.log, ReadsAll: b.accessControl.MayReadAll,
		CheckProposal: b.proposals.CheckOpen,
		// In a cluster every broker says so, because a node that asks its own too early learns nothing.
		Released: func(serial uint64) { publish(b.fleetConn, protocol.Notices, protocol.Notice{Bundle: serial}) },
	})
	b.background(b.bundles.Run)
	b.every(time.Minute, func(ctx context.Context) {
		if !b.roster.IsCoordinator() || b.store.Check() != nil {
			return
		}
		if err := b.bundles.Sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			b.log.Warn().Err(err).Msg("cannot drop old bundles")
		}
	})
	return nil
}
