// Package rubyagent runs MCollective's Ruby agents unchanged. Each call, and each
// reading of a DDL, is a child process with the site's own Ruby and MCollective
// library; the node does the verifying, the policy and the audit.
package rubyagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/ruby"
)

// maxLogged is the most bytes of an agent's log output that the node logs for one call.
const maxLogged = 16 << 10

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
	// Loading an agent runs its code, so an agent that is switched off is not loaded.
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

	a := &agent{host: src.Host, job: ruby.NewJob(cfg, src.Name, places[at])}
	a.job.File = src.Path
	activation := a.job
	activation.Task, activation.Facts = "activate", src.Host.Facts()
	var err error
	a.schema, err = activation.Schema(ctx)
	if errors.Is(err, ruby.ErrDeclined) {
		err = external.ErrDeclined
	}
	return a, err
}

type agent struct {
	host   agents.Host
	job    ruby.Job
	schema agents.Schema
}

func (a *agent) Schema() agents.Schema { return a.schema }

func (a *agent) Run(ctx context.Context, req *agents.Request) (json.RawMessage, error) {
	action, err := a.schema.Action(req.Action)
	if err != nil {
		return nil, err
	}
	if err := ruby.CheckNoop(action, req.Inputs); err != nil {
		return nil, err
	}
	j := a.job
	j.Task, j.Facts = "run", a.host.Facts()
	j.Request = &ruby.Request{
		ID: req.ID, Caller: req.Caller, Sender: req.Sender, Collective: req.Collective, Action: req.Action,
		Time: req.Time.Unix(), TTL: int64(req.TTL.Seconds()), Inputs: agents.Inputs{},
	}
	maps.Copy(j.Request.Inputs, req.Inputs)

	reply, logged, err := j.Run(ctx)
	if logged != "" {
		logged = mask.New(slices.Collect(maps.Values(req.Secrets))...).String(logged)
		logged = logged[:min(len(logged), maxLogged)]
		a.host.Log.Info().Str("action", req.Action).Str("output", logged).Msg("The Ruby agent logged")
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
