// Package service is the agent that controls services, through systemd, OpenRC,
// SysV scripts or the Windows service manager.
package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

const (
	name         = "service"
	pollInterval = 250 * time.Millisecond
	// patience is how long a service may stay in its old state after its script
	// has returned, for scripts that do their work in the background.
	patience = 5 * time.Second
	// replyTime is kept back from an action's time, to report the last state.
	replyTime = 5 * time.Second
)

// Factory makes the agent.
func Factory() agents.Factory {
	return agents.Factory{Name: name, New: func(_ context.Context, host agents.Host) (agents.Agent, error) {
		cfg, err := config.ForAgent(name, host.Settings)
		if err != nil {
			return nil, err
		}
		provider := config.ServiceProvider.Get(cfg)
		if provider == "auto" || provider == "puppet" {
			provider = ""
		}
		m, err := findManager(provider, config.ServiceInitDir.Get(cfg))
		if err != nil {
			return nil, err
		}
		a := &agent{manager: m, settleTime: config.ServiceSettle.Get(cfg)}
		handlers := map[string]agents.Handler{"status": agents.Typed(a.status)}
		for _, v := range []verb{start, stop, restart, reload, enable, disable} {
			handlers[string(v)] = agents.Typed(a.change)
		}
		return agents.New(Schema(), handlers, agents.DataFunction{
			Name: name, Action: "status", Fields: []string{"status", "enabled", "detail"}, Lookup: a.lookup,
			Description: "A service's state; its status is unknown where there is no such service",
		}), nil
	}}
}

type agent struct {
	manager    manager
	settleTime time.Duration
	turns      sync.Map // A channel for each service that has been changed.
}

type input struct {
	Service string `json:"service"`
	Noop    bool   `json:"noop"`
}

type report struct {
	Status  status `json:"status"`
	Detail  string `json:"detail"`
	Enabled bool   `json:"enabled"`
}

type changeReply struct {
	report
	Changed bool `json:"changed"`
}

func (a *agent) read(ctx context.Context, service string) (state, report, error) {
	s, err := a.manager.inspect(ctx, service)
	if err != nil {
		return s, report{Status: unknown}, fmt.Errorf("%s: %w", service, err)
	}
	enabled, err := a.manager.enabled(ctx, service)
	return s, report{s.status, s.detail, enabled}, err
}

func (a *agent) status(ctx context.Context, _ *agents.Request, in input) (*report, error) {
	_, r, err := a.read(ctx, in.Service)
	return &r, err
}

func (a *agent) lookup(ctx context.Context, service string) (json.RawMessage, error) {
	if _, err := action("status", "").Check(agents.Inputs{"service": agents.Text(service)}); err != nil {
		return nil, err
	}
	_, r, err := a.read(ctx, service)
	if err != nil && !errors.Is(err, errNoService) {
		return nil, err
	}
	return json.Marshal(r)
}

func (a *agent) change(ctx context.Context, req *agents.Request, in input) (*changeReply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, changeTimeout*time.Second-replyTime, errors.New("it took too long"))
	defer cancel()
	if !in.Noop {
		release, err := a.takeTurn(ctx, in.Service)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	before, r, err := a.read(ctx, in.Service)
	if err != nil {
		return nil, err
	}
	v, reply := verb(req.Action), &changeReply{report: r}
	switch {
	case v == start && before.status == running, v == stop && before.status == stopped,
		v == enable && r.Enabled, v == disable && !r.Enabled:
		return reply, nil
	case v == reload && before.status != running && before.status != unknown:
		return reply, fmt.Errorf("%s is %s, so it cannot be reloaded", in.Service, before.status)
	case in.Noop:
		reply.Changed = true
		return reply, nil
	}

	err = a.manager.apply(ctx, v, in.Service, before)
	if v == enable || v == disable {
		return reply, a.confirmBoot(ctx, v, in.Service, reply, err)
	}
	after := before
	if reply.Changed = err == nil; err == nil {
		after, err = a.settle(ctx, v, in.Service)
	} else if now, inspectErr := a.manager.inspect(ctx, in.Service); inspectErr == nil {
		after, reply.Changed = now, now.status != before.status
	}
	reply.Status, reply.Detail = after.status, after.detail
	return reply, err
}

// takeTurn keeps two callers from changing one service at once, which an init
// script would answer by starting two daemons.
func (a *agent) takeTurn(ctx context.Context, service string) (release func(), err error) {
	if _, err := a.manager.inspect(ctx, service); err != nil {
		return nil, fmt.Errorf("%s: %w", service, err) // So that turns holds only real names.
	}
	entry, _ := a.turns.LoadOrStore(service, make(chan struct{}, 1))
	turn := entry.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for another change to %s: %w", service, context.Cause(ctx))
	}
}

func (a *agent) confirmBoot(ctx context.Context, v verb, service string, reply *changeReply, applyErr error) error {
	if applyErr != nil {
		return applyErr
	}
	enabled, err := a.manager.enabled(ctx, service)
	if err != nil {
		return err
	}
	if enabled == reply.Enabled {
		return fmt.Errorf("%s cannot be %sd: the service manager accepted the request and changed nothing", service, v)
	}
	reply.Enabled, reply.Changed = enabled, true
	return nil
}

// settle watches a service until it has held the state that v asks for, so that
// one which dies just after starting is a failure.
func (a *agent) settle(ctx context.Context, v verb, service string) (state, error) {
	want := running
	if v == stop {
		want = stopped
	}
	began := time.Now()
	var reached time.Time
	var first state
	for last := (state{status: unknown}); ; {
		asked := time.Now()
		s, err := a.manager.inspect(ctx, service)
		switch {
		case ctx.Err() != nil:
			return last, fmt.Errorf("%s is still %s: %w", service, last.status, context.Cause(ctx))
		case v == stop && errors.Is(err, errNoService):
			return state{status: stopped}, nil // A transient unit ends with its process.
		case err != nil:
			return last, err
		case s.status == unknown, s.completed && want == running:
			return s, nil
		case s.crashed, !reached.IsZero() && s.restarts != first.restarts:
			return s, fmt.Errorf("%s died after %s, and its manager is starting it again", service, v)
		case s.status == want:
			if reached.IsZero() {
				reached, first = asked, s
			}
			if asked.Sub(reached) >= a.settleTime {
				return s, nil
			}
		case !reached.IsZero():
			return s, fmt.Errorf("%s was %s after %s, and now is %s", service, want, v, s.status)
		case s.status != starting && s.status != stopping && asked.Sub(began) > max(patience, a.settleTime):
			return s, fmt.Errorf("%s is %s after %s", service, s.status, v)
		}
		last = s
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
}
