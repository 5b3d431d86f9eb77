package listener

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"example.org/muster/filter"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/wire/protocol"
)

// registrationAgent is the agent to which MCollective's nodes announce themselves.
const registrationAgent = "registration"

func (l *Listener) register() {
	interval := config.RegisterInterval.Get(l.cfg)
	var wait time.Duration
	if config.RegistrationSplay.Get(l.cfg) {
		wait = rand.N(interval)
	}
	for ; retry.Sleep(l.ctx, wait); wait = interval {
		if err := l.announce(); err != nil && l.ctx.Err() == nil {
			l.node.Log.Warn().Err(err).Msg("cannot register on MCollective's middleware")
		}
	}
}

func (l *Listener) announce() error {
	names := append(slices.Clone(l.node.Agents()), protocol.PingAgent)
	now := l.node.Snapshot()
	collectives := config.Collectives.Get(l.cfg)
	var body plain.Value = plain.Strings(names)
	switch config.Registration.Get(l.cfg) {
	case "redis":
		record := middleware.Record{
			Collectives: collectives, Agents: names, Classes: now.Classes, Facts: map[string]string{},
		}
		for name, value := range now.Facts.All() {
			record.Facts[name] = value.String()
		}
		ctx, cancel := context.WithTimeout(l.ctx, sendTimeout)
		defer cancel()
		return l.link.Record(ctx, record)
	case "meta":
		encoded, err := now.Facts.MarshalJSON()
		if err != nil {
			return err
		}
		facts, err := plain.FromJSON(encoded)
		if err != nil {
			return err
		}
		body = plain.Hash{
			plain.Field("agentlist", body),
			plain.Field("facts", wire.FactsAsText(facts)),
			plain.Field("classes", plain.Strings(now.Classes)),
			plain.Field("collectives", plain.Strings(collectives)),
			plain.Field("identity", plain.String(config.Identity.Get(l.cfg))),
		}
	}

	collective := config.RegistrationCollective.Get(l.cfg)
	if !slices.Contains(collectives, collective) {
		collective = config.MainCollective.Get(l.cfg)
	}
	test, _ := wire.WriteFilter(filter.Spec{Agents: []string{registrationAgent}})
	request := wire.Request{
		ID: protocol.NewID(), Sender: config.Identity.Get(l.cfg), Collective: collective, Agent: registrationAgent,
		Filter: test.Value(nil), Time: time.Now(), TTL: config.TTL.Get(l.cfg), Body: body,
	}
	sealed, err := l.security.SealRequest(request)
	if err != nil {
		return err
	}
	to := middleware.Address{Collective: collective, Name: registrationAgent}
	return l.publish(middleware.Outgoing{To: to, TTL: request.TTL, Body: sealed})
}
