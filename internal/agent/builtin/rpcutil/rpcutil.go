// Package rpcutil is the agent that every node has. It tells what the node is
// and how its daemon is doing, and changes nothing.
package rpcutil

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/base/suggest"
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
	// Schemas returns those of the loaded agents, this one included.
	Schemas func() []agents.Schema
	// Inactive returns why each agent that is not loaded is not.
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

// processTimes are seconds of processor time, the daemon's and its ended children's.
type processTimes struct {
	User        float64 `json:"utime"`
	System      float64 `json:"stime"`
	ChildUser   float64 `json:"cutime"`
	ChildSystem float64 `json:"cstime"`
}

type daemonStats struct {
	Counters
	PID        int          `json:"pid"`
	Version    string       `json:"version"`
	ConfigFile string       `json:"configfile"`
	StartTime  int64        `json:"starttime"`
	Agents     []string     `json:"agents"`
	Threads    []string     `json:"threads"`
	Times      processTimes `json:"times"`
}

func (d Daemon) daemonStats() daemonStats {
	return daemonStats{
		Counters:   d.Counters(),
		PID:        os.Getpid(),
		Version:    version.Release,
		ConfigFile: d.Config.File(),
		StartTime:  d.Started.Unix(),
		Agents:     d.agentNames(),
		Threads:    []string{fmt.Sprintf("%d goroutines", runtime.NumGoroutine())},
		Times:      usedTimes(),
	}
}

type namedFact struct {
	Fact  string      `json:"fact"`
	Value facts.Value `json:"value"`
}

func (d Daemon) getFact(_ context.Context, _ *agents.Request, in namedFact) (*namedFact, error) {
	in.Value, _ = d.Snapshot().Facts.Lookup(in.Fact)
	return &in, nil
}

type factNames struct {
	Facts string `json:"facts"`
}

type factValues struct {
	Values map[string]facts.Value `json:"values"`
}

func (d Daemon) getFacts(_ context.Context, _ *agents.Request, in factNames) (*factValues, error) {
	set, out := d.Snapshot().Facts, factValues{map[string]facts.Value{}}
	for name := range strings.SplitSeq(in.Facts, ",") {
		if name = strings.TrimSpace(name); name != "" {
			out.Values[name], _ = set.Lookup(name)
		}
	}
	return &out, nil
}

// readableKeys are the settings that get_config_item tells. It is an allow-list,
// so that a key added later stays private until someone decides otherwise.
func readableKeys() []string {
	return strings.Fields(`identity collectives main_collective connector securityprovider ephemeral
		statedir libdir agents activate_agents max_ttl max_queue soft_shutdown soft_shutdown_timeout
		factsource plugin.yaml classesfile fact_cache_time facts.builtin
		facts.command.interval facts.command.splay facts.command.timeout
		rpcauthorization rpcauthprovider rpcaudit rpcauditprovider plugin.rpcaudit.logfile
		plugin.actionpolicy.allow_unconfigured plugin.actionpolicy.enable_default plugin.actionpolicy.default_name
		logger_type loglevel logfile logfacility keeplogs max_log_size broker.embedded`)
}

type configItem struct {
	Item  string  `json:"item"`
	Value *string `json:"value"`
}

func (d Daemon) getConfigItem(_ context.Context, _ *agents.Request, in configItem) (*configItem, error) {
	found := func(value string) (*configItem, error) { return &configItem{in.Item, &value}, nil }
	switch {
	case in.Item == "configfile":
		return found(d.Config.File())
	case in.Item == "configdir":
		return found(d.Config.Dir())
	case !slices.Contains(readableKeys(), in.Item):
		return &configItem{Item: in.Item}, agents.Errorf(agents.Failed, "%q is not among the settings that a node tells%s", in.Item, suggest.Hint(in.Item, readableKeys()))
	}
	// Settings shows a value that came from a secret store as its reference.
	for _, setting := range d.Config.Settings() {
		if setting.Key == in.Item {
			return found(setting.Value)
		}
	}
	return &configItem{Item: in.Item}, nil
}

type dataQuery struct {
	Source string `json:"source"`
	Query  string `json:"query"`
}

func (d Daemon) getData(ctx context.Context, req *agents.Request) (json.RawMessage, error) {
	return agents.Typed(func(ctx context.Context, req *agents.Request, in dataQuery) (*json.RawMessage, error) {
		result, err := d.Data(ctx, req, in.Source, in.Query)
		if err != nil {
			return nil, err
		}
		return &result, nil
	})(ctx, req)
}
