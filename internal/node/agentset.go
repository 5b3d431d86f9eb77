package node

import (
	"fmt"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/wire/protocol"
)

// An agentSet is the agents that a node has at one time. It is not changed once
// it is in use.
type agentSet struct {
	active    map[string]*agent
	names     []string // The names of the active agents, sorted.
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
	// The name "secrets" is reserved, because secrets.policy is in the same directory
	// as the agents' policies.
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
		return nil, agents.Action{}, agents.Errorf(agents.UnknownAction,
			"the agent %s is inactive on this node: %s", name, reason)
	}
	return nil, agents.Action{}, agents.Errorf(agents.UnknownAction, "this node has no agent %q%s", name,
		suggest.Hint(name, set.names))
}

func (set *agentSet) schemas() []agents.Schema {
	schemas := make([]agents.Schema, len(set.names))
	for i, name := range set.names {
		schemas[i] = set.active[name].schema
	}
	return schemas
}
