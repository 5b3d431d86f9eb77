package rpcutil

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/agent/filestat"
	"example.org/muster/internal/config"
)

// hashLimit keeps a filter from making a whole fleet read large files.
const hashLimit = 64 << 20

func (d Daemon) dataFunctions() []agents.DataFunction {
	return []agents.DataFunction{
		{
			// Filters evaluate fact() without this function. Through get_data it reveals the value,
			// so it needs the same permission as get_fact.
			Name: "fact", Description: "A fact, by its dotted path", Action: "get_fact",
			Fields: []string{"exists", "value", "value_encoding"}, Lookup: d.lookUpFact,
		},
		{
			Name: "fstat", Description: "The type, size, owner, times and MD5 of a file", Action: "get_data",
			Fields: filestat.Fields(), Lookup: lookUpFile,
		},
		{
			Name: "agent", Description: "What a loaded agent says about itself",
			Fields: []string{
				"agent", "name", "description", "author", "license", "version", "url", "timeout", "provider",
			},
			Lookup: d.lookUpAgent,
		},
		{
			Name: "collective", Description: "Whether the node is in a collective",
			Fields: []string{"member"}, Lookup: d.lookUpCollective,
		},
	}
}

func (d Daemon) lookUpFact(_ context.Context, path string) (json.RawMessage, error) {
	var result struct {
		Exists   bool        `json:"exists"`
		Value    facts.Value `json:"value,omitzero"`
		Encoding string      `json:"value_encoding,omitempty"`
	}
	if value, ok := d.Snapshot().Facts.Lookup(path); ok {
		result.Exists, result.Value, result.Encoding = true, facts.NewText(value.String()), value.Encoding()
	}
	return json.Marshal(result)
}

func lookUpFile(ctx context.Context, path string) (json.RawMessage, error) {
	if !filepath.IsAbs(path) {
		return nil, errors.New("fstat needs an absolute path")
	}
	description, err := filestat.Describe(ctx, path, hashLimit)
	if err != nil {
		return nil, err
	}
	if description.Present == 0 {
		return json.Marshal(struct {
			Name    string `json:"name"`
			Output  string `json:"output"`
			Present int    `json:"present"`
		}{Name: description.Name, Output: description.Output})
	}
	// The outer field hides the description's, so that a file without a digest has no value for it.
	return json.Marshal(struct {
		filestat.Description
		MD5 string `json:"md5,omitempty"`
	}{description, description.MD5})
}

// lookUpAgent gives no fields for an agent that is not loaded, as for a missing fact.
func (d Daemon) lookUpAgent(_ context.Context, name string) (json.RawMessage, error) {
	for _, s := range d.Schemas() {
		if s.Metadata.Name == name {
			return json.Marshal(agentInfo{name, s.Metadata})
		}
	}
	return json.RawMessage("{}"), nil
}

func (d Daemon) lookUpCollective(_ context.Context, name string) (json.RawMessage, error) {
	return json.Marshal(map[string]bool{"member": slices.Contains(config.Collectives.Get(d.Config), name)})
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
