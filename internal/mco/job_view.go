package mco

import (
	"cmp"
	"context"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/mco/calltext"
)

// jobView returns the view of the command that runs a job's action. For an action that has
// no command of its own, it returns the view of mco rpc.
func (a *app) jobView(j *client.Job) view {
	action, noop := j.Action, isTrue(j.Inputs, "noop")
	switch j.Agent {
	case "service":
		return a.serviceView(action, noop)
	case "package":
		return a.packageView(action, noop)
	case "nettest":
		return a.nettestView()
	case "nrpe":
		return a.checksView(cmp.Or(calltext.Value(j.Inputs["command"]), "all checks"), "")
	}
	if taskname.Is(j.Agent, action) {
		return a.grouped(describeTaskReply)
	}
	switch j.Agent + " " + action {
	case client.PingAgent + " " + client.PingAction:
		return a.pingView(false)
	case "shell run", "shell start", "shell status", "shell kill", "shell list":
		return a.shellView(action, noop)
	case "filemgr status", "filemgr touch", "filemgr remove":
		return a.filemgrView(action, noop, isTrue(j.Inputs, "dirlist"))
	case "filemgr put":
		return a.putView(calltext.Value(j.Inputs["file"]), noop)
	case "firewall add", "firewall remove":
		return a.firewallRuleView(action, noop)
	case "firewall list":
		return a.grouped(describeRules)
	case "iptables block", "iptables unblock":
		return a.successes(textOutput("output"))
	case "iptables isblocked":
		return a.isBlockedView()
	case "iptables listblocked":
		return a.successes(describeBlockedList)
	case "puppet status":
		return a.puppetStatusView()
	case "puppet last_run_summary":
		return a.puppetSummaryView()
	case "puppet enable", "puppet disable":
		return a.successes(textOutput("status"))
	case "puppet runonce":
		return a.successes(textOutput("summary"))
	case "puppet resource":
		return a.grouped(textOutput("result"))
	case "system reboot":
		return a.rebootView(noop)
	case "system status":
		return a.systemStatusView()
	case "system disk":
		return a.diskView()
	case "process list":
		return a.processView(defaultProcessFields(), false)
	case "data get":
		return a.dataView(describeData)
	case "data explain":
		return a.dataView(describeOrigins)
	}
	return a.streamed()
}

// isTrue reports whether a node would read the named input as true.
func isTrue(inputs agents.Inputs, name string) bool {
	action := agents.Action{Input: map[string]agents.Input{name: {Type: agents.Boolean}}}
	checked, err := action.Check(agents.Inputs{name: inputs[name]})
	return err == nil && string(checked[name]) == "true"
}

// jobReport starts printing a stored job's results. If live is set, each reply is printed as
// it arrives, also by a view that would group them at the end.
func (a *app) jobReport(ctx context.Context, flags *outputFlags, j *client.Job, live bool) *report {
	var action agents.Action
	if !flags.machine() {
		action = a.jobAction(ctx, j)
	}
	// A detached call has printed no reply, so every reply is shown, whatever the schema says.
	action.Name, action.Display = j.Action, "always"
	v := a.jobView(j)
	if live && v.groups && !hasEnded(j) {
		v.finish, v.result = nil, func(r client.Result) {
			single := a.jobView(j)
			single.start(action, flags.display)
			single.result(r)
			single.finish(client.Summary{})
		}
	}
	return a.report(flags, v, action, len(j.Nodes))
}

// hasEnded reports whether every target of a job has its last outcome.
func hasEnded(j *client.Job) bool {
	c := j.Counts
	return c[client.OK]+c[client.Failed]+c[client.Denied]+c[client.Down]+c[client.Silent]+c[client.Skipped] == j.Targets
}

// jobAction returns the schema of a job's action, for its labels and aggregates. It returns the
// zero Action if the job's nodes no longer have it, or the roster is slow to say.
func (a *app) jobAction(ctx context.Context, j *client.Job) agents.Action {
	for _, schema := range a.jobSchemas(ctx, j) {
		if action, err := schema.Action(j.Action); err == nil {
			return action
		}
	}
	return agents.Action{}
}

// jobSchemas returns the schemas that a job's nodes have for its agent, or none if the roster is
// slow to say.
func (a *app) jobSchemas(ctx context.Context, j *client.Job) []agents.Schema {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	schemas, _ := a.client.Schemas(ctx, client.Selection{Nodes: j.Nodes, Collective: j.Collective}, j.Agent)
	return schemas
}
