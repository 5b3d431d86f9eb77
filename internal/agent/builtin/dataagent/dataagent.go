// Package dataagent is the agent "data", which shows a node's layered data.
package dataagent

import (
	"context"
	"encoding/json"

	"example.org/muster/agents"
	"example.org/muster/internal/data/layers"
)

// Name is the agent's name.
const Name = "data"

// A Lookup is the reply to get.
type Lookup struct {
	Key    string          `json:"key"`
	Exists bool            `json:"exists"`
	Value  json.RawMessage `json:"value"`
}

// An Explanation is the reply to explain.
type Explanation struct {
	Lookup
	Store   layers.Store    `json:"store"`
	Origins []layers.Origin `json:"origins"`
	Layers  []layers.Step   `json:"layers"`
}

type inputs struct {
	Key     string          `json:"key"`
	Default json.RawMessage `json:"default"`
}

// Factory returns the agent that reads data.
func Factory(data *layers.Data) agents.Factory {
	return agents.Factory{Name: Name, New: func(context.Context, agents.Host) (agents.Agent, error) {
		a := agent{data}
		return agents.New(schema(),
			map[string]agents.Handler{"get": agents.Typed(a.get), "explain": agents.Typed(a.explain)},
			agents.DataFunction{
				Name: Name, Description: "The value of a key in the node's data",
				Action: "get", Fields: []string{"exists", "value"}, Lookup: a.lookup,
			}), nil
	}}
}

type agent struct{ data *layers.Data }

func (a agent) get(_ context.Context, _ *agents.Request, in inputs) (*Lookup, error) {
	value, err := a.data.Get(in.Key)
	if err != nil {
		return nil, classifyError(in.Key, err)
	}
	if value == nil {
		return &Lookup{Key: in.Key, Value: in.Default}, nil
	}
	return &Lookup{Key: in.Key, Exists: true, Value: value}, nil
}

func (a agent) explain(_ context.Context, _ *agents.Request, in inputs) (*Explanation, error) {
	e, err := a.data.Explain(in.Key)
	if err != nil {
		return nil, classifyError(in.Key, err)
	}
	return &Explanation{
		Lookup:  Lookup{Key: in.Key, Exists: e.Store != "", Value: e.Value},
		Store:   e.Store,
		Origins: append([]layers.Origin{}, e.Origins...),
		Layers:  append([]layers.Step{}, e.Steps...),
	}, nil
}

func (a agent) lookup(_ context.Context, key string) (json.RawMessage, error) {
	value, err := a.data.Get(key)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Exists bool            `json:"exists"`
		Value  json.RawMessage `json:"value,omitempty"`
	}{value != nil, value})
}

// classifyError gives the error the status InvalidInput if the caller's key is malformed.
func classifyError(key string, err error) error {
	if layers.CheckKey(key) != nil {
		return agents.Errorf(agents.InvalidInput, "%v", err)
	}
	return err
}
