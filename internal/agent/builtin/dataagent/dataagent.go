// Package dataagent is the agent "data", which shows a node's layered data.
package dataagent

import (
	"context"
	"encoding/json"

	"example.org/muster/agents"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/data/layers"
)

// Name is the agent's name.
const Name = "data"

// A Result is the reply to get.
type Result struct {
	Key    string          `json:"key"`
	Exists bool            `json:"exists"`
	Value  json.RawMessage `json:"value"`
}

// An Explanation is the reply to explain.
type Explanation struct {
	Result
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

func (a agent) get(_ context.Context, _ *agents.Request, in inputs) (*Result, error) {
	value, err := a.data.Get(in.Key)
	if err != nil {
		return nil, failure(in.Key, err)
	}
	if value == nil {
		return &Result{Key: in.Key, Value: in.Default}, nil
	}
	return &Result{Key: in.Key, Exists: true, Value: value}, nil
}

func (a agent) explain(_ context.Context, _ *agents.Request, in inputs) (*Explanation, error) {
	e, err := a.data.Explain(in.Key)
	if err != nil {
		return nil, failure(in.Key, err)
	}
	return &Explanation{
		Result:  Result{Key: in.Key, Exists: e.Store != "", Value: e.Value},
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

// failure tells a caller's bad key from a fault on the node.
func failure(key string, err error) error {
	if layers.CheckKey(key) != nil {
		return agents.Errorf(agents.InvalidInput, "%v", err)
	}
	return err
}

func schema() agents.Schema {
	key := agents.Input{Prompt: "Key", Description: "A path, such as ntp.servers or ntp:servers", Type: agents.String, MaxLength: layers.MaxKeyLength}
	result := func() map[string]agents.Output {
		return map[string]agents.Output{
			"key":    {DisplayAs: "Key", Description: "The key that was asked for", Type: agents.String},
			"exists": {DisplayAs: "Exists", Description: "Whether the node has the key", Type: agents.Boolean},
			"value":  {DisplayAs: "Value", Description: "The value; a reference to a secret is not resolved"},
		}
	}
	explanation := result()
	explanation["store"] = agents.Output{DisplayAs: "Store", Description: "Where it was found: configuration, facts or layers", Type: agents.String}
	explanation["origins"] = agents.Output{DisplayAs: "Origins", Description: "The file and line that set each part of the value", Type: agents.Array}
	explanation["layers"] = agents.Output{DisplayAs: "Layers", Description: "What each layer of the stack did to the key", Type: agents.Array}
	return agents.Schema{
		Metadata: agents.Metadata{
			Name: Name, Description: "Reads the node's configuration, facts and layered data",
			Author: "The Muster project", License: "Apache-2.0", Version: version.Release, URL: "https://example.org/muster", Timeout: 10,
		},
		Actions: []agents.Action{{
			Name: "get", Description: "Look up a key", Display: "always", ReadOnly: true,
			Input: map[string]agents.Input{
				"key":     key,
				"default": {Prompt: "Default", Description: "The value for a node that lacks the key", Optional: true},
			},
			Output:    result(),
			Aggregate: []agents.Aggregate{agents.Summarize("summary", "value")},
		}, {
			Name: "explain", Description: "Show which layer set each part of a key's value", Display: "always", ReadOnly: true,
			Input:  map[string]agents.Input{"key": key},
			Output: explanation,
		}},
	}
}
