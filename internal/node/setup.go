package node

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"

	"example.org/muster/facts"
	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/data/layers"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/trust"
	"example.org/muster/policies"
	"example.org/muster/security"
)

// A setup is all that a node builds from one reading of its configuration.
type setup struct {
	node        *Node
	cfg         *config.Config
	collectives []string
	provider    security.Provider // Nil without NATS.
	policies    *policies.Store
	authorize   bool
	audit       *audit.Log
	secrets     *secrets.Resolver
	facts       *factsource.Source
	data        *layers.Data

	compiled agentSet
	scanner  *external.Scanner // Nil without a libdir.
	agents   atomic.Pointer[agentSet]

	users sync.WaitGroup // Requests under way.
	end   context.CancelFunc
}

func (n *Node) newSetup(ctx context.Context, cfg *config.Config, resolver *secrets.Resolver) (s *setup, err error) {
	s = &setup{node: n, cfg: cfg, secrets: resolver, collectives: config.Collectives.Get(cfg), authorize: config.Authorization.Get(cfg)}
	if n.link != nil {
		if s.provider, err = trust.Provider(cfg, trust.Options{Warn: func(w string) { n.log.Warn().Msg(w) }}); err != nil {
			return nil, err
		}
	}
	if s.audit, err = audit.New(cfg); err != nil {
		return nil, err
	}
	s.policies = policies.Open(policies.Options{
		Dir:               filepath.Join(cfg.Dir(), "policies"),
		AllowUnconfigured: config.PolicyAllowUnconfigured.Get(cfg),
		EnableDefault:     config.PolicyEnableDefault.Get(cfg),
		DefaultName:       config.PolicyDefaultName.Get(cfg),
	})
	if !s.authorize {
		n.log.Warn().Msgf("%s: rpcauthorization is off, so every verified caller may run every action", cfg.Source(config.Authorization))
	}

	var life context.Context
	life, s.end = context.WithCancel(n.life)
	s.facts = factsource.Open(life, cfg, n.log)
	s.data = layers.New(cfg, func() facts.Set { return s.facts.Current().Facts })
	if err := s.loadAgents(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// poll reports whether the node's registration has changed.
func (s *setup) poll(ctx context.Context) (changed bool) {
	changed = s.facts.Poll(ctx)
	if s.scanner != nil && s.scanner.Poll(ctx) {
		s.gatherAgents()
		return true
	}
	return changed
}

func (s *setup) close() {
	s.end()
	s.closeAgents()
}
