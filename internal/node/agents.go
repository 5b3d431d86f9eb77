package node

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/builtin/dataagent"
	"example.org/muster/internal/agent/builtin/rpcutil"
	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/config"
)

// loadAgents creates the compiled-in agents, and scans the libdirs for the first time.
func (c *components) loadAgents(ctx context.Context) error {
	c.compiled = newAgentSet()
	if err := c.compiled.add(c.newRPCUtil()); err != nil {
		return err
	}
	for _, f := range append([]agents.Factory{dataagent.Factory(c.data), c.auditFactory(), c.bundleFactory()}, c.node.factories...) {
		if reason := c.disabledReason(f.Name); reason != "" {
			c.compiled.inactive[f.Name] = reason
			continue
		}
		if c.cfg.IsSet(config.Agents) && !slices.Contains(config.Agents.Get(c.cfg), f.Name) {
			c.compiled.inactive[f.Name] = "it is not in the agents setting (in a lab, --agents)"
			continue
		}
		made := c.makeAgent(ctx, f)
		if len(made.stamps) > 0 {
			c.watched = append(c.watched, made)
		} else if err := made.addTo(&c.compiled); err != nil {
			return err
		}
	}
	if libdirs := config.LibDir.Get(c.cfg); len(libdirs) > 0 {
		c.scanner = external.NewScanner(libdirs, c.host, c.legacyAgents()...)
		c.scanner.Poll(ctx)
	}
	c.publishAgents()
	return nil
}

func (c *components) disabledReason(name string) (reason string) {
	if key := config.ActivateAgent(name); !key.Get(c.cfg) {
		return key.Name() + " is off"
	}
	return ""
}

// publishAgents makes the compiled-in agents and those in libdir available to
// requests. An active compiled-in agent wins over one of the same name in libdir,
// which on a migrated site is the old MCollective plugin.
func (c *components) publishAgents() {
	set := agentSet{
		active:    maps.Clone(c.compiled.active),
		inactive:  maps.Clone(c.compiled.inactive),
		functions: maps.Clone(c.compiled.functions),
	}
	for _, made := range c.watched {
		if err := made.addTo(&set); err != nil {
			c.node.log.Warn().Err(err).Msg("ignoring an agent")
		}
	}
	if c.scanner != nil {
		found, inactive := c.scanner.Agents()
		for name, reason := range inactive {
			if compiled, hasBoth := set.inactive[name]; hasBoth && c.disabledReason(name) == "" {
				set.inactive[name] = fmt.Sprintf("in libdir: %s; built in: %s", reason, compiled)
			} else if !hasBoth && set.active[name] == nil {
				set.inactive[name] = reason
			}
		}
		for _, a := range found {
			name := a.Schema().Metadata.Name
			if reason := c.disabledReason(name); reason != "" {
				set.inactive[name] = reason
			} else if err := set.add(a); err != nil {
				c.node.log.Warn().Err(err).Msg("ignoring an agent in libdir")
			}
		}
	}
	set.names = slices.Sorted(maps.Keys(set.active))
	c.agents.Store(&set)
}

// closeAgents closes the agents that implement io.Closer.
func (c *components) closeAgents() {
	set := c.agents.Load()
	if set == nil {
		set = &c.compiled
	}
	for name, a := range set.active {
		if closer, ok := a.Agent.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				c.node.log.Warn().Str("agent", name).Err(err).Msg("closing an agent")
			}
		}
	}
}

func (c *components) host(name string) agents.Host {
	n := c.node
	return agents.Host{
		Identity: n.self.Identity, ConfigDir: c.cfg.Dir(), ModulesDir: c.cfg.ModulesDir(),
		StateDir: filepath.Join(config.StateDir.Get(c.cfg), "agents", name),
		Settings: c.cfg.AgentSettings(name),
		Log:      n.log.With().Str("agent", name).Logger(),
		Facts: func() json.RawMessage {
			encoded, _ := c.facts.Current().Facts.MarshalJSON() // A set always encodes.
			return encoded
		},
		Data:        c.data.Get,
		CheckBroker: n.checkBroker,
	}
}

func (c *components) newRPCUtil() agents.Agent {
	return rpcutil.New(rpcutil.Daemon{
		Config: c.cfg, Started: c.node.started, Snapshot: c.facts.Current, Counters: c.node.counters.snapshot,
		Schemas:       func() []agents.Schema { return c.agents.Load().schemas() },
		Inactive:      func() map[string]string { return c.agents.Load().inactive },
		DataFunctions: func() []string { return slices.Sorted(maps.Keys(c.agents.Load().functions)) },
		Data: func(ctx context.Context, req *agents.Request, source, query string) (json.RawMessage, error) {
			e := c.newEvaluator(ctx)
			e.callerKey, _ = ctx.Value(callerKeyKey{}).(string)
			return e.lookUpAs(req.Caller, source, query)
		},
	})
}
