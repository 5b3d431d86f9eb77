// Package rubyagent runs MCollective's Ruby agents unchanged. Each call, and each
// reading of a DDL, is a child process with the site's own Ruby and MCollective
// library; the node does the verifying, the policy and the audit.
package rubyagent

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

const (
	loadTimeout = 30 * time.Second
	maxLogged   = 16 << 10
)

// Kind returns the kind of agent that is NAME.rb with NAME.ddl.
func Kind(cfg *config.Config) external.Kind {
	return external.Kind{Extension: ".rb", Load: func(ctx context.Context, src external.Source) (agents.Agent, error) {
		return load(ctx, cfg, src)
	}}
}

func load(ctx context.Context, cfg *config.Config, src external.Source) (agents.Agent, error) {
	// Old installations keep MCollective's own two agents in libdir.
	if filepath.Base(filepath.Dir(src.Path)) != "agent" || src.Name == "rpcutil" || src.Name == "discovery" {
		return nil, external.ErrNotAgent
	}
	if err := external.CheckName(src.Name); err != nil {
		return nil, err
	}
	// Loading runs the agent's code, which one that is switched off must not.
	if !config.ActivateAgent(src.Name).Get(cfg) {
		return nil, fmt.Errorf("plugin.%s.activate_agent is off", src.Name)
	}
	places := []string{strings.TrimSuffix(src.Path, ".rb") + ".ddl"}
	for _, libdir := range slices.Backward(src.Libdirs) {
		places = append(places, filepath.Join(libdir, "mcollective", "agent", src.Name+".ddl"))
	}
	at := slices.IndexFunc(places, func(path string) bool { src.Watch(path); return textfile.Stat(path).Exists() })
	if at < 0 {
		return nil, fmt.Errorf("%s has no %s.ddl", src.Path, src.Name)
	}

	a := &agent{host: src.Host, job: newJob(cfg, src.Name, places[at])}
	a.job.File = src.Path
	activation := a.job
	activation.Job, activation.Facts = "activate", src.Host.Facts()
	var err error
	a.schema, err = activation.schema(ctx)
	return a, err
}

// Describe reads the Ruby DDL of the named agent.
func Describe(ctx context.Context, cfg *config.Config, name, ddl string) (agents.Schema, error) {
	j := newJob(cfg, name, ddl)
	j.Job = "describe"
	return j.schema(ctx)
}

func (j job) schema(ctx context.Context) (agents.Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	a, _, err := j.do(ctx)
	if a.Declined {
		err = external.ErrDeclined
	}
	Adopt(j.Agent, &a.Schema)
	return a.Schema, err
}

// Adopt makes a Ruby agent's description say what MCollective does with it. What
// cannot be checked here is left to Ruby, which checks every input again.
func Adopt(name string, schema *agents.Schema) {
	schema.Metadata.Name, schema.Metadata.Provider = name, "ruby"
	for i := range schema.Actions {
		action := &schema.Actions[i]
		action.OpenInputs = true
		if action.Display == "flatten" {
			action.Display = "always"
		}
		for key, in := range action.Input {
			switch in.Type = agents.Type(strings.ToLower(string(in.Type))); in.Type {
			case agents.String, agents.List, agents.Boolean, agents.Integer, agents.Float, agents.Number, agents.Array, agents.Hash:
			default:
				in.Type = ""
			}
			if in.Optional {
				in.Default = nil // MCollective shows it in help, and never passes it.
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

// CheckNoop refuses the input noop unless the action declares it. Ruby passes over
// inputs that it does not know, so the action would run in earnest.
func CheckNoop(action agents.Action, inputs agents.Inputs) error {
	if _, declared := action.Input["noop"]; !declared && inputs["noop"] != nil {
		return agents.Errorf(agents.InvalidInput, `%s is not known to take the input "noop", and might make its changes all the same`, action.Name)
	}
	return nil
}

type agent struct {
	host   agents.Host
	job    job
	schema agents.Schema
}

func (a *agent) Schema() agents.Schema { return a.schema }

func (a *agent) Run(ctx context.Context, req *agents.Request) (json.RawMessage, error) {
	action, err := a.schema.Action(req.Action)
	if err != nil {
		return nil, err
	}
	if err := CheckNoop(action, req.Inputs); err != nil {
		return nil, err
	}
	j := a.job
	j.Job, j.Facts = "run", a.host.Facts()
	j.Request = &jobRequest{req.ID, req.Caller, req.Sender, req.Collective, req.Action, req.Time.Unix(), int64(req.TTL.Seconds()), agents.Inputs{}}
	maps.Copy(j.Request.Inputs, req.Inputs)

	reply, logged, err := j.do(ctx)
	if logged != "" {
		logged = mask.New(slices.Collect(maps.Values(req.Secrets))...).String(logged)
		a.host.Log.Info().Str("action", req.Action).Str("output", logged[:min(len(logged), maxLogged)]).Msg("The Ruby agent logged")
	}
	switch {
	case err != nil:
		return nil, agents.Errorf(agents.OtherError, "%v", err)
	case reply.Status == agents.OK:
		return reply.Data, nil
	case reply.Status < agents.OK || reply.Status > agents.OtherError:
		reply.Status = agents.OtherError
	}
	return reply.Data, &agents.Error{Status: reply.Status, Message: reply.Message}
}
