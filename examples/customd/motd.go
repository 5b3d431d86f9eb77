package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"

	"example.org/muster/agents"
)

// motd reads and sets the message of the day.
type motd struct{ file string }

func newMotd(_ context.Context, host agents.Host) (agents.Agent, error) {
	m := motd{file: host.Settings["file"]}
	if m.file == "" {
		// The agent stays inactive, and the node reports this as the reason.
		return nil, errors.New("plugin.motd.file is not set")
	}
	handlers := map[string]agents.Handler{"get": agents.Typed(m.get), "set": agents.Typed(m.set)}
	return agents.New(schema(), handlers, agents.DataFunction{
		Name: "motd", Description: "The message of the day", Action: "get", Fields: []string{"text"},
		Lookup: func(ctx context.Context, _ string) (json.RawMessage, error) {
			if _, err := os.Stat(m.file); errors.Is(err, fs.ErrNotExist) {
				return json.RawMessage("{}"), nil // What does not exist has no values.
			}
			current, err := m.get(ctx, nil, struct{}{})
			if err != nil {
				return nil, err
			}
			return json.Marshal(current)
		},
	}), nil
}

func schema() agents.Schema {
	return agents.Schema{
		Metadata: agents.Metadata{Name: "motd", Description: "The message of the day", Version: "1.0.0", Timeout: 10},
		Actions: []agents.Action{{
			Name: "get", Description: "Returns the message", Display: "always", ReadOnly: true,
			Output: map[string]agents.Output{"text": {DisplayAs: "Message", Type: agents.String}},
		}, {
			Name: "set", Description: "Replaces the message",
			Input: map[string]agents.Input{
				"text": {Description: "The new message", Type: agents.String, MaxLength: 4096},
				"noop": {Description: "Only report whether it would change", Type: agents.Boolean, Optional: true},
			},
			Output:    map[string]agents.Output{"changed": {DisplayAs: "Changed", Type: agents.Boolean}},
			Aggregate: []agents.Aggregate{agents.Summarize("summary", "changed")},
		}},
	}
}

type message struct {
	Text string `json:"text"`
}

func (m motd) get(context.Context, *agents.Request, struct{}) (*message, error) {
	content, err := os.ReadFile(m.file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &message{strings.TrimSuffix(string(content), "\n")}, nil
}

type setInputs struct {
	Text string `json:"text"`
	Noop bool   `json:"noop"`
}

type setOutputs struct {
	Changed bool `json:"changed"`
}

func (m motd) set(ctx context.Context, req *agents.Request, in setInputs) (*setOutputs, error) {
	current, err := m.get(ctx, req, struct{}{})
	if err != nil {
		return nil, err
	}
	out := &setOutputs{Changed: current.Text != in.Text}
	if !out.Changed || in.Noop {
		return out, nil
	}
	return out, os.WriteFile(m.file, []byte(in.Text+"\n"), 0o644)
}
