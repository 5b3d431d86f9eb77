//go:build chaos && linux

package chaos_test

import (
	"context"
	"fmt"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A repeater does what a broker could: it delivers one signed request again and
// again, also to later starts of its node.
type repeater struct {
	*site
	link *bus.Link
	cfg  *config.Config
	sent []repeat
}

type repeat struct {
	identity string
	envelope []byte
}

func (s *site) newRepeater() *repeater {
	cfg, err := config.Load(config.Options{Role: config.Client, File: s.UserConfig(s.User), Overrides: map[string]string{"connection_timeout": "60"}})
	fleettest.Check(s.t, err)
	endpoints, err := trust.Endpoints(cfg)
	fleettest.Check(s.t, err)
	link, err := bus.Dial(s.t.Context(), bus.Options{
		Endpoints: endpoints, Timeout: config.ConnectionTimeout.Get(cfg),
		Claim: protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller, Name: s.User}},
	})
	fleettest.Check(s.t, err)
	s.t.Cleanup(link.Close)
	return &repeater{site: s, link: link, cfg: cfg}
}

// replay signs one more request, then sends the last ten to their nodes' current processes.
func (p *repeater) replay(n int) {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Second)
	defer cancel()
	conn, err := p.link.Current()
	if err != nil {
		return
	}
	now, err := bus.Ask(ctx, conn, protocol.OpPresence, protocol.PresenceQuery{Names: p.Names})
	identity := p.Names[n%len(p.Names)]
	if err != nil || len(now.Instances[identity]) == 0 {
		return
	}
	provider, err := trust.Provider(p.cfg, trust.Options{})
	fleettest.Check(p.t, err)
	req, err := protocol.Pack(protocol.Call{
		ID: protocol.NewID(), Mode: protocol.ModeRun, Scheme: provider.Scheme(), Caller: provider.Name(), Collective: "mcollective",
		Inbox: conn.Peer().Name, Agent: "mark", Action: "quick", Inputs: agents.Inputs{"tag": agents.Text(fmt.Sprint("repeat-", n))},
	}, nil)
	fleettest.Check(p.t, err)
	// Every other one is in the queued form, which a restart does not invalidate.
	d := protocol.Dispatch{Queued: len(p.sent)%2 == 1, Issued: protocol.At(time.Now()), Expires: protocol.At(time.Now().Add(10 * time.Minute))}
	target := protocol.Target{Identity: identity}
	if !d.Queued {
		target.Instance = now.Instances[identity][0]
	}
	d.Targets = protocol.NewTree([]protocol.Target{target}).Root()
	req, err = req.Sign(ctx, provider, d)
	fleettest.Check(p.t, err)

	p.sent = append(p.sent, repeat{identity, req.Encode()})
	for _, r := range p.sent[max(0, len(p.sent)-10):] {
		for _, instance := range now.Instances[r.identity] {
			_ = conn.Publish(protocol.RequestSubject(protocol.Target{Identity: r.identity, Instance: instance}), r.envelope) // The link may be cut.
		}
	}
}
