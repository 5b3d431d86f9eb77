package mco

import (
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/mco/console/runner"
)

// consoleFormat gives the console the texts that the command of a job's action prints.
func (a *app) consoleFormat(j *client.Job, action agents.Action) runner.Format {
	v := a.jobView(j)
	aggregates := &aggregateSet{}
	if !v.noAggregates {
		aggregates = a.newAggregates(action)
	}
	isPing := j.Agent == client.PingAgent && j.Action == client.PingAction
	return runner.Format{
		Describe: func(r client.Result) string {
			aggregates.add(r)
			switch {
			case r.Outcome == client.OK && isPing:
				return "" // Its only output is the node's clock.
			case r.Outcome == client.OK:
				return describeReply(action, v.describe, r)
			case r.Outcome == client.Failed && !v.onlyOK:
				return describeReply(action, v.describe, r)
			}
			return messageDetail(r)
		},
		Aggregates: func(hasEnded bool) string { return strings.Join(aggregates.texts(&stream{}, hasEnded), "") },
	}
}
