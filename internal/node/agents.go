package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/builtin/dataagent"
	"example.org/muster/internal/agent/builtin/rpcutil"
	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// An agentSet is the agents that a node has at one time. It is not changed once
// it is in use.
type agentSet struct {
	active    map[string]*agent
	names     []string // Of the active ones, sorted.
	inactive  map[string]string
	functions map[string]function
}

type agent struct {
	agents.Agent
	schema agents.Schema
}

type function struct {
	agents.DataFunction
	agent string
}

func newAgentSet() agentSet {
	return agentSet{active: map[string]*agent{}, inactive: map[string]string{}, functions: map[string]function{}}
}

func (set *agentSet) add(a agents.Agent) error {
	schema := a.Schema()
	name := schema.Metadata.Name
	// secrets.policy shares its directory with the agents' policies.
	if !protocol.ValidName(name) || name == protocol.PingAgent || strings.EqualFold(name, "secrets") {
		return fmt.Errorf("an agent cannot be named %q", name)
	}
	if set.active[name] != nil {
		return fmt.Errorf("there is already an agent named %s", name)
	}
	set.active[name] = &agent{a, schema}
	delete(set.inactive, name)
	if source, ok := a.(agents.DataSource); ok {
		for _, f := range source.DataFunctions() {
			if _, taken := set.functions[f.Name]; !taken {
				set.functions[f.Name] = function{f, name}
			}
		}
	}
	return nil
}

// find returns an agent and its action. The error is an *agents.Error.
func (set *agentSet) find(name, action string) (*agent, agents.Action, error) {
	a := set.active[name]
	if a != nil {
		found, err := a.schema.Action(action)
		return a, found, err
	}
	if reason, ok := set.inactive[name]; ok {
		return nil, agents.Action{}, agents.Errorf(agents.UnknownAction, "the agent %s is inactive on this node: %s", name, reason)
	}
	return nil, agents.Action{}, agents.Errorf(agents.UnknownAction, "this node has no agent %q%s", name, suggest.Hint(name, set.names))
}

func (set *agentSet) schemas() []agents.Schema {
	schemas := make([]agents.Schema, len(set.names))
	for i, name := range set.names {
		schemas[i] = set.active[name].schema
	}
	return schemas
}

// loadAgents makes the compiled agents, and looks in libdir for the first time.
func (s *setup) loadAgents(ctx context.Context) error {
	s.compiled = newAgentSet()
	if err := s.compiled.add(s.newRPCUtil()); err != nil {
		return err
	}
	for _, f := range append([]agents.Factory{dataagent.Factory(s.data)}, s.node.factories...) {
		if reason := s.switchedOff(f.Name); reason != "" {
			s.compiled.inactive[f.Name] = reason
			continue
		}
		if s.cfg.IsSet(config.Agents) && !slices.Contains(config.Agents.Get(s.cfg), f.Name) {
			s.compiled.inactive[f.Name] = "it is not in the agents setting (in a lab, --agents)"
			continue
		}
		a, err := f.New(ctx, s.host(f.Name))
		if err != nil {
			s.compiled.inactive[f.Name] = err.Error()
			s.node.log.Info().Str("agent", f.Name).Err(err).Msg("agent is inactive")
			continue
		}
		if err := s.compiled.add(a); err != nil {
			return err
		}
	}
	if libdirs := config.LibDir.Get(s.cfg); len(libdirs) > 0 {
		s.scanner = external.NewScanner(libdirs, s.host, legacyAgents(s.cfg)...)
		s.scanner.Poll(ctx)
	}
	s.gatherAgents()
	return nil
}

func (s *setup) switchedOff(name string) (reason string) {
	if key := config.ActivateAgent(name); !key.Get(s.cfg) {
		return key.Name() + " is off"
	}
	return ""
}

// gatherAgents puts the compiled agents and those in libdir in use. An active
// compiled agent wins over one of its name in libdir, which on a migrated site
// is the old MCollective plugin that it replaces.
func (s *setup) gatherAgents() {
	set := agentSet{active: maps.Clone(s.compiled.active), inactive: maps.Clone(s.compiled.inactive), functions: maps.Clone(s.compiled.functions)}
	if s.scanner != nil {
		found, inactive := s.scanner.Agents()
		for name, reason := range inactive {
			if _, known := set.inactive[name]; !known && set.active[name] == nil {
				set.inactive[name] = reason
			}
		}
		for _, a := range found {
			name := a.Schema().Metadata.Name
			if reason := s.switchedOff(name); reason != "" {
				set.inactive[name] = reason
			} else if err := set.add(a); err != nil {
				s.node.log.Warn().Err(err).Msg("ignoring an agent in libdir")
			}
		}
	}
	set.names = slices.Sorted(maps.Keys(set.active))
	s.agents.Store(&set)
}

func (s *setup) closeAgents() {
	set := s.agents.Load()
	if set == nil {
		set = &s.compiled
	}
	for name, a := range set.active {
		if closer, ok := a.Agent.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				s.node.log.Warn().Str("agent", name).Err(err).Msg("closing an agent")
			}
		}
	}
}

func (s *setup) host(name string) agents.Host {
	n := s.node
	return agents.Host{
		Identity: n.self.Identity, ConfigDir: s.cfg.Dir(),
		StateDir: filepath.Join(config.StateDir.Get(s.cfg), "agents", name),
		Settings: s.cfg.AgentSettings(name),
		Log:      n.log.With().Str("agent", name).Logger(),
		Facts: func() json.RawMessage {
			encoded, _ := s.facts.Current().Facts.MarshalJSON() // A set always encodes.
			return encoded
		},
		Data: s.data.Get,
		CheckBroker: func(ctx context.Context) error {
			if n.link == nil {
				return errors.Join(bus.ErrDisconnected, errors.New("this node is not on NATS"))
			}
			return n.link.Check(ctx)
		},
	}
}

func (s *setup) newRPCUtil() agents.Agent {
	return rpcutil.New(rpcutil.Daemon{
		Config: s.cfg, Started: s.node.started, Snapshot: s.facts.Current, Counters: s.node.counters.snapshot,
		Schemas:       func() []agents.Schema { return s.agents.Load().schemas() },
		Inactive:      func() map[string]string { return s.agents.Load().inactive },
		DataFunctions: func() []string { return slices.Sorted(maps.Keys(s.agents.Load().functions)) },
		Data: func(ctx context.Context, req *agents.Request, source, query string) (json.RawMessage, error) {
			return s.view(ctx).lookUpAs(req.Caller, source, query)
		},
	})
}
