package runner

import (
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// Dropped returns the state of a job that only the history has. It has outcomes, and no output.
func (r *Runner) Dropped(e *client.HistoryEntry) *Snapshot {
	record := &client.Job{JobSummary: e.JobSummary, CallDetails: e.CallDetails, Nodes: slices.Collect(maps.Keys(e.Nodes))}
	j := r.newJob(record, agents.Action{}, client.Running)
	defer j.cancel() // Its spool has no file to remove.
	j.format.Describe = func(client.Result) string { return "" }
	j.status.Phase = Ended
	for _, result := range e.Results() {
		if i, found := slices.BinarySearchFunc(j.names, result.Sender, compareNames); found && result.Outcome != client.Running {
			j.targets[i] = target{state: result.Outcome, group: j.groupOf(result)}
		}
	}
	return j.Snapshot()
}
