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
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/legacy/ruby"
	"example.org/muster/internal/legacy/wire"
)

// maxLogged is the most bytes of an agent's log output that the node logs for one call.
const maxLogged = 16 << 10

// Kind returns the kind of agent that is NAME.rb with NAME.ddl. The function active returns all
// of the node's active agents by name, and is called concurrently.
func Kind(cfg *config.Config, active func() map[string]agents.Agent) external.Kind {
	return external.Kind{Extension: ".rb", Load: func(ctx context.Context, src external.Source) (agents.Agent, error) {
		return load(ctx, cfg, active, src)
	}}
}

func load(
	ctx context.Context, cfg *config.Config, active func() map[string]agents.Agent, src external.Source,
) (agents.Agent, error) {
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

	a := &agent{host: src.Host, active: active, file: src.Path, job: ruby.NewJob(cfg, src.Name, places[at])}
	var err error
	a.schema, err = a.newJob("activate").Schema(ctx)
	declined, hasDeclined := errors.AsType[ruby.DeclinedError](err)
	switch {
	case hasDeclined && declined.Warning != "":
		err = fmt.Errorf("%w: %s", external.ErrDeclined, declined.Warning)
	case hasDeclined:
		err = external.ErrDeclined
	}
	if err != nil {
		src.Host.Log.Info().Str("file", src.Path).Err(err).Msg("a Ruby agent is inactive")
	}
	return a, err
}

type agent struct {
	host   agents.Host
	active func() map[string]agents.Agent
	file   string
	job    ruby.Job
	schema agents.Schema
}

// newJob returns a job with the node's present facts and agents.
func (a *agent) newJob(task string) ruby.Job {
	j, active := a.job, a.active()
	j.Task, j.Facts = task, a.host.Facts()
	j.Agents, j.Files, j.DDLs = slices.Sorted(maps.Keys(active)), map[string]string{}, map[string]string{}
	for name, other := range active {
		if peer, isRuby := other.(*agent); isRuby {
			j.Files[name], j.DDLs[name] = peer.file, peer.job.DDL
		}
	}
	j.Files[j.Agent] = a.file
	return j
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
	j := a.newJob("run")
	j.Request = &ruby.Request{
		ID: req.ID, Caller: req.Caller, Sender: req.Sender, Collective: req.Collective, Action: req.Action,
		Time: req.Time.Unix(), TTL: int64(req.TTL.Seconds()), Inputs: agents.Inputs{},
		Limit: a.schema.TimeLimit(action, req.Inputs).Seconds(),
	}
	maps.Copy(j.Request.Inputs, req.Inputs)
	typed := wire.TypedFrom(ctx)
	if typed != nil {
		if j.Request.Marshalled, err = (plain.Marshal{}).Encode(typed.Inputs(req.Inputs)); err != nil {
			return nil, err
		}
	}

	reply, logged, err := j.Run(ctx)
	if logged != "" {
		logged = mask.New(slices.Collect(maps.Values(req.Secrets))...).String(logged)
		logged = logged[:min(len(logged), maxLogged)]
		a.host.Log.Info().Str("action", req.Action).Str("output", logged).Msg("The Ruby agent logged")
	}
	if err == nil && typed != nil {
		reply.Data, err = typed.SetOutputs(reply.Marshalled)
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
