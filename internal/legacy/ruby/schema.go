package ruby

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

// loadTimeout limits how long Ruby may take to load an agent or its DDL.
const loadTimeout = 30 * time.Second

// A DeclinedError means that the agent's activate_when block returned false.
type DeclinedError struct {
	// Warning is the last one that the block logged, if any.
	Warning string
}

func (e DeclinedError) Error() string { return "the agent declined to activate" }

// Describe reads the Ruby DDL of the named agent.
func Describe(ctx context.Context, cfg *config.Config, name, ddl string) (agents.Schema, error) {
	j := NewJob(cfg, name, ddl)
	j.Task = "describe"
	return j.Schema(ctx)
}

// Schema runs a describe or activate job, and returns the agent's schema.
func (j Job) Schema(ctx context.Context) (agents.Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	a, _, err := j.Run(ctx)
	if a.Declined {
		err = DeclinedError{Warning: a.Message}
	}
	Adopt(j.Agent, &a.Schema)
	return a.Schema, err
}

// Adopt adjusts a Ruby agent's schema to match how MCollective treats it. It drops the
// checks that Go cannot make; Ruby checks every input again.
func Adopt(name string, schema *agents.Schema) {
	schema.Metadata.Name, schema.Metadata.Provider = name, "ruby"
	for i := range schema.Actions {
		action := &schema.Actions[i]
		action.OpenInputs = true
		if action.Display == "flatten" {
			action.Display = "always"
		}
		for key, in := range action.Input {
			in.Type = agents.Type(strings.ToLower(string(in.Type)))
			switch in.Type {
			case agents.String, agents.List, agents.Boolean, agents.Integer, agents.Float, agents.Number, agents.Array, agents.Hash:
			default:
				in.Type = ""
			}
			if in.Optional {
				in.Default = nil // MCollective shows the default in help, but never passes it.
			}
			if !usable(in.Validation) {
				in.Validation = ""
			}
			action.Input[key] = in
		}
	}
}

// usable reports whether package agents can apply a validation. A bare word names
// a validator plugin.
func usable(validation string) bool {
	if strings.Trim(validation, "abcdefghijklmnopqrstuvwxyz0123456789_") == "" {
		return slices.Contains([]string{"shellsafe", "ipv4address", "ipv6address"}, validation)
	}
	_, err := regexp.Compile(validation)
	return err == nil
}

// CheckNoop refuses the input noop unless the action declares it. Ruby ignores unknown
// inputs, so the action would make its changes.
func CheckNoop(action agents.Action, inputs agents.Inputs) error {
	if _, declared := action.Input["noop"]; !declared && inputs["noop"] != nil {
		return agents.Errorf(agents.InvalidInput,
			`%s is not known to take the input "noop", and might make its changes all the same`, action.Name)
	}
	return nil
}
