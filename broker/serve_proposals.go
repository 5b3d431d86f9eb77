package broker

import (
	"context"
	"fmt"
	"time"

	"example.org/muster/broker/internal/proposals"
	"example.org/muster/internal/config"
)

// serveProposals sets up the store of proposals, and its hook.
func (b *Broker) serveProposals() error {
	hook, err := proposals.NewHook(config.BrokerProposalsHook.Get(b.cfg), b.log)
	if err != nil {
		return fmt.Errorf("%s: broker.proposals.hook: %w", b.cfg.Source(config.BrokerProposalsHook), err)
	}
	b.background(hook.Run)
	service := proposals.New(proposals.Options{
		Store: b.store, Announce: hook.Announce, IsAdmin: b.accessControl.IsAdmin,
		MaxAge: config.BrokerProposalsMaxAge.Get(b.cfg), MaxSize: config.BrokerProposalsMaxSize.Get(b.cfg),
	})
	b.proposals = service
	service.Serve(b.mux)
	b.every(min(max(service.MaxAge/2, time.Second), time.Hour), func(ctx context.Context) {
		if b.store.Check() != nil {
			return
		}
		if err := service.Sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			b.log.Warn().Err(err).Msg("cannot drop old proposals")
		}
	})
	return nil
}
