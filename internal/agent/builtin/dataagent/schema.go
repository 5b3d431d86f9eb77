package dataagent

import (
	"example.org/muster/agents"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/data/layers"
)

func schema() agents.Schema {
	key := agents.Input{
		Prompt:      "Key",
		Description: "A path, such as ntp.servers or ntp:servers",
		Type:        agents.String,
		MaxLength:   layers.MaxKeyLength,
	}
	result := func() map[string]agents.Output {
		return map[string]agents.Output{
			"key":    {DisplayAs: "Key", Description: "The key that was asked for", Type: agents.String},
			"exists": {DisplayAs: "Exists", Description: "Whether the node has the key", Type: agents.Boolean},
			"value":  {DisplayAs: "Value", Description: "The value; a reference to a secret is not resolved"},
		}
	}
	explanation := result()
	explanation["store"] = agents.Output{
		DisplayAs: "Store", Description: "Where it was found: configuration, facts or layers", Type: agents.String,
	}
	explanation["origins"] = agents.Output{
		DisplayAs: "Origins", Description: "The file and line that set each part of the value", Type: agents.Array,
	}
	explanation["layers"] = agents.Output{
		DisplayAs: "Layers", Description: "What each layer of the stack did to the key", Type: agents.Array,
	}
	return agents.Schema{
		Metadata: agents.Metadata{
			Name: Name, Description: "Reads the node's configuration, facts and layered data",
			Author:  "The Muster project",
			License: "Apache-2.0",
			Version: version.Release,
			URL:     "https://example.org/muster",
			Timeout: 10,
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
			Name:        "explain",
			Description: "Show which layer set each part of a key's value",
			Display:     "always",
			ReadOnly:    true,
			Input:       map[string]agents.Input{"key": key},
			Output:      explanation,
		}},
	}
}
