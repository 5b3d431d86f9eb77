package hub

import (
	"context"
	"time"

	"example.org/muster/internal/attachments"
	"example.org/muster/internal/jobs"
	"example.org/muster/internal/locks"
	"example.org/muster/internal/protocol"
)

func (h *Hub) serveJobs() error {
	// A connection of its own keeps a burst of replies from delaying questions.
	fleet, err := h.engine.connect(fleetAccount)
	if err != nil {
		return err
	}
	h.jobs, err = jobs.New(h.ctx, jobs.Options{
		Store: h.store, Roster: h.roster, Log: h.log, Fleet: fleet, Guard: h.guard, Mine: h.door.hasNode, Admin: h.gate.Admin,
		Announce: func(e protocol.Event) { publish(h, protocol.JobEvents(e.Job.Owner), e) },
		MaxAge:   h.cfg.Duration("broker.jobs.max_age"), MaxSize: h.cfg.Size("broker.jobs.max_size"),
	})
	if err != nil {
		return err
	}
	h.jobs.Serve(h.mux)
	h.background(func(context.Context) { h.jobs.Run() })
	h.flushes = append(h.flushes, h.jobs.Flush)

	locks.Serve(h.mux, h.store)
	h.files = attachments.Serve(h.mux, h.store, h.cfg.Size("broker.attachments.max_size"))
	h.every(time.Minute, func(ctx context.Context) {
		if !h.roster.First() || h.store.Check() != nil {
			return
		}
		if err := h.files.Sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			h.log.Warn().Err(err).Msg("cannot drop old attachments")
		}
	})
	return nil
}
