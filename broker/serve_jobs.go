package broker

import (
	"context"
	"time"

	"example.org/muster/broker/internal/attachments"
	"example.org/muster/broker/internal/history"
	"example.org/muster/broker/internal/jobs"
	"example.org/muster/broker/internal/locks"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

func (b *Broker) serveJobs() error {
	// A separate connection keeps a burst of replies from delaying other requests to
	// the broker.
	fleet, err := b.server.connect(fleetAccount)
	if err != nil {
		return err
	}
	conn := b.fleetConn // As in serveRoster.
	b.jobs, err = jobs.New(b.ctx, jobs.Options{
		Store:      b.store,
		Roster:     b.roster,
		Log:        b.log,
		Fleet:      fleet,
		Guard:      b.peerLimiter,
		IsLocal:    b.auth.hasNode,
		IsAdmin:    b.accessControl.IsAdmin,
		MayReadAll: b.accessControl.MayReadAll,
		Announce:   func(e protocol.Event) { b.announce(conn, protocol.JobEvents(e.Job.Owner), e) },
		MaxAge:     config.BrokerJobsMaxAge.Get(b.cfg),
		// On a small disk, old records must make way for new ones before the disk is full.
		MaxSize:  min(config.BrokerJobsMaxSize.Get(b.cfg), b.space.Own().Size/2),
		MaxCount: config.BrokerJobsMaxCount.Get(b.cfg),
		// A job is listed for at least as long as it has a record.
		History: history.Limits{
			MaxAge:         max(config.BrokerHistoryMaxAge.Get(b.cfg), config.BrokerJobsMaxAge.Get(b.cfg)),
			ReadOnlyMaxAge: max(config.BrokerHistoryReadOnlyMaxAge.Get(b.cfg), config.BrokerJobsMaxAge.Get(b.cfg)),
			MaxSize:        min(config.BrokerHistoryMaxSize.Get(b.cfg), b.space.Own().Size/8),
		},
	})
	if err != nil {
		return err
	}
	b.jobs.Serve(b.mux)
	b.background(func(context.Context) { b.jobs.Run() })
	b.flushes = append(b.flushes, b.jobs.Flush)

	locks.Serve(b.mux, b.store, locks.Options{Log: b.log, RequireAdmin: b.requireAdmin, Presence: b.roster.Presence})
	b.attachments = attachments.Serve(b.mux, attachments.Options{
		Store: b.store, Space: b.space, MaxSize: config.BrokerAttachmentsMaxSize.Get(b.cfg), JobEnded: b.jobs.Ended,
	})
	b.every(10*time.Second, func(ctx context.Context) {
		if !b.roster.IsCoordinator() || b.store.Check() != nil {
			return
		}
		if err := b.attachments.Sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			b.log.Warn().Err(err).Msg("cannot drop old attachments")
		}
	})
	return nil
}
