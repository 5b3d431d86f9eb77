package node

import (
	"context"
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

// components are everything that a node builds from its configuration and its bundle.
// A reload or a new bundle builds a new set, and closes the old one after its last user has finished.
type components struct {
	origin
	node        *Node
	cfg         *config.Config
	collectives []string
	provider    security.Provider // It is nil if the node does not use NATS.
	policies    *policies.Store
	authorize   bool
	audit       *audit.Log
	secrets     *secrets.Resolver
	facts       *factsource.Source
	data        *layers.Data

	compiled agentSet
	watched  []madeAgent       // These are compiled in too, and are made anew when their files change.
	scanner  *external.Scanner // It is nil if no libdir is configured.
	agents   atomic.Pointer[agentSet]

	inUse  sync.WaitGroup // It counts the requests and polls that use this set.
	cancel context.CancelFunc
}

// newComponents loads the security provider from cfg, unless it is given one.
func (n *Node) newComponents(
	ctx context.Context, from origin, cfg *config.Config, resolver *secrets.Resolver, provider security.Provider,
) (c *components, err error) {
	c = &components{
		origin:      from,
		node:        n,
		cfg:         cfg,
		provider:    provider,
		secrets:     resolver,
		collectives: config.Collectives.Get(cfg),
		authorize:   config.Authorization.Get(cfg),
	}
	if n.link != nil && provider == nil {
		c.provider, err = trust.Provider(cfg, trust.Options{Warn: func(w string) { n.log.Warn().Msg(w) }})
		if err != nil {
			return nil, err
		}
	}
	c.audit, err = audit.New(cfg)
	if err != nil {
		return nil, err
	}
	c.policies = policies.Open(policies.Options{
		Dir:               cfg.PolicyDir(),
		AllowUnconfigured: config.PolicyAllowUnconfigured.Get(cfg),
		EnableDefault:     config.PolicyEnableDefault.Get(cfg),
		DefaultName:       config.PolicyDefaultName.Get(cfg),
	})
	if !c.authorize {
		n.log.Warn().
			Msgf("%s: rpcauthorization is off, so every verified caller may run every action", cfg.Source(config.Authorization))
	}

	var lifetime context.Context
	lifetime, c.cancel = context.WithCancel(n.ctx)
	var earlierFacts *factsource.Source
	if earlier := n.components.Load(); earlier != nil {
		earlierFacts = earlier.facts
	}
	c.facts = factsource.Reopen(lifetime, cfg, n.log, earlierFacts)
	c.data = layers.New(cfg, func() facts.Set { return c.facts.Current().Facts })
	if err := c.loadAgents(n.supervisor.Track(ctx, processesDir(cfg))); err != nil {
		c.close()
		return nil, err
	}
	n.bundles.users[c.bundle.Serial]++
	return c, nil
}

func (c *components) close() {
	c.cancel()
	c.closeAgents()
}
