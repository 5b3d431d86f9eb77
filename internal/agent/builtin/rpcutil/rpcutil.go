// Package rpcutil is the agent that every node has. It reports the node's inventory and
// the daemon's statistics, and changes nothing.
package rpcutil

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
)

// Name is the agent's name.
const Name = "rpcutil"

// Daemon is what the agent needs from its node. Every field is required, and
// the functions are called concurrently.
type Daemon struct {
	Config  *config.Config
	Started time.Time

	Snapshot func() *factsource.Snapshot
	// Schemas returns the schemas of the loaded agents, including this one.
	Schemas func() []agents.Schema
	// Inactive returns, for each agent that is not loaded, the reason.
	Inactive func() map[string]string
	// DataFunctions returns the names of the node's data functions.
	DataFunctions func() []string
	Counters      func() Counters
	// Data runs a data function for the request's caller, under its policy.
	Data func(ctx context.Context, req *agents.Request, source, query string) (json.RawMessage, error)
}

// Counters count requests since the daemon started.
type Counters struct {
	Total       uint64 `json:"total"`       // Received.
	Validated   uint64 `json:"validated"`   // With a good signature.
	Unvalidated uint64 `json:"unvalidated"` // Without one.
	TTLExpired  uint64 `json:"ttlexpired"`  // Too old.
	Passed      uint64 `json:"passed"`      // Matched by their filter.
	Filtered    uint64 `json:"filtered"`    // Not matched by it.
	Denied      uint64 `json:"denied"`      // Refused by policy.
	Replies     uint64 `json:"replies"`     // Answered.
}

// New returns the agent, with the data functions fact, fstat, agent and collective.
func New(d Daemon) agents.Agent {
	return agents.New(Schema(), map[string]agents.Handler{
		"ping":            report(ping),
		"inventory":       report(d.inventory),
		"agent_inventory": report(d.agentInventory),
		"collective_info": report(d.collectiveInfo),
		"daemon_stats":    report(d.daemonStats),
		"get_fact":        agents.Typed(d.getFact),
		"get_facts":       agents.Typed(d.getFacts),
		"get_config_item": agents.Typed(d.getConfigItem),
		"get_data":        d.getData,
	}, d.dataFunctions()...)
}

// report makes a handler of an action that has no inputs and cannot fail.
func report[Out any](describe func() Out) agents.Handler {
	return func(context.Context, *agents.Request) (json.RawMessage, error) { return json.Marshal(describe()) }
}

// sorted returns a sorted copy, which is [] in JSON when it is empty.
func sorted(names []string) []string {
	names = append([]string{}, names...)
	slices.Sort(names)
	return names
}

type pong struct {
	Pong int64 `json:"pong"`
}

func ping() pong { return pong{time.Now().Unix()} }

type collectiveInfo struct {
	Main        string   `json:"main_collective"`
	Collectives []string `json:"collectives"`
}

func (d Daemon) collectiveInfo() collectiveInfo {
	return collectiveInfo{config.MainCollective.Get(d.Config), config.Collectives.Get(d.Config)}
}

type inventory struct {
	collectiveInfo
	Agents        []string          `json:"agents"`
	Inactive      map[string]string `json:"inactive_agents"`
	Facts         facts.Set         `json:"facts"`
	Classes       []string          `json:"classes"`
	Problems      []string          `json:"problems"`
	Version       string            `json:"version"`
	DataFunctions []string          `json:"data_plugins"`
}

func (d Daemon) inventory() inventory {
	now := d.Snapshot()
	return inventory{
		collectiveInfo: d.collectiveInfo(),
		Agents:         d.agentNames(),
		Inactive:       d.inactive(),
		Facts:          now.Facts,
		Classes:        sorted(now.Classes),
		Problems:       sorted(now.Problems),
		Version:        version.Release,
		DataFunctions:  sorted(d.DataFunctions()),
	}
}

func (d Daemon) inactive() map[string]string {
	if reasons := d.Inactive(); reasons != nil {
		return reasons
	}
	return map[string]string{}
}

func (d Daemon) agentNames() []string {
	var names []string
	for _, s := range d.Schemas() {
		names = append(names, s.Metadata.Name)
	}
	return sorted(names)
}

type agentInfo struct {
	Agent string `json:"agent"`
	agents.Metadata
}

type agentInventory struct {
	Agents   []agentInfo       `json:"agents"`
	Inactive map[string]string `json:"inactive_agents"`
}

func (d Daemon) agentInventory() agentInventory {
	list := []agentInfo{}
	for _, s := range d.Schemas() {
		list = append(list, agentInfo{s.Metadata.Name, s.Metadata})
	}
	slices.SortFunc(list, func(a, b agentInfo) int { return strings.Compare(a.Agent, b.Agent) })
	return agentInventory{list, d.inactive()}
}
