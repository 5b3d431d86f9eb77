package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/retry"
)

func (r *Runner) newRecordedJob(ctx context.Context, record *client.Job) *Job {
	j := r.newJob(record, r.actionOf(ctx, record), client.Running)
	j.isRecorded = true
	j.status.Phase, j.status.IsRecorded, j.status.IsLoading = Following, true, true
	return j
}

// actionOf returns the schema of a job's action, for its labels and aggregates. That is zero if the
// first targets no longer have it, or the roster is slow to say.
func (r *Runner) actionOf(ctx context.Context, record *client.Job) agents.Action {
	const asked = 100
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	sel := client.Selection{Collective: record.Collective, Nodes: record.Nodes[:min(len(record.Nodes), asked)]}
	schemas, _ := r.opts.Client.Schemas(ctx, sel, record.Agent)
	for _, schema := range schemas {
		if action, err := schema.Action(record.Action); err == nil {
			return action
		}
	}
	return agents.Action{}
}

// follow reads the job's results until no target is running or queued. It starts again after a
// failure, such as the loss of the broker. record may be nil.
func (j *Job) follow(record *client.Job) {
	loaded := sync.OnceFunc(func() {
		j.update(func() { j.status.IsLoading = false })
		close(j.loaded)
	})
	for ; ; record = nil {
		err := j.readRecord(record, loaded)
		if j.ctx.Err() != nil {
			j.runner.opts.Changed(j.id) // A page that shows the job opens it again.
			return
		}
		isOver := err == nil || client.IsNotFound(err)
		j.update(func() {
			if err != nil {
				j.status.Problem = "The job's record cannot be read: " + err.Error()
			}
			if isOver {
				j.status.Phase = Ended
			}
		})
		loaded()
		if isOver || !retry.Sleep(j.ctx, time.Second) {
			return
		}
	}
}

// rereadIfSilent looks in the background for late results of an ended job's silent targets.
func (j *Job) rereadIfSilent() {
	const pause = 3 * time.Second
	j.mu.Lock()
	defer j.mu.Unlock()
	isSilent := func(t target) bool { return t.state == client.Silent }
	if j.status.Phase != Ended || !j.isRecorded || time.Now().Before(j.rereadAt) || !slices.ContainsFunc(j.targets, isSilent) {
		return
	}
	ctx, cancel := context.WithTimeout(j.ctx, time.Minute)
	j.rereadAt, _ = ctx.Deadline()
	go func() {
		defer cancel()
		if record, err := j.runner.opts.Client.Job(ctx, j.id); err == nil {
			_, _ = record.Results(ctx, j.addResult) // The page keeps what it has.
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.rereadAt = time.Now().Add(pause)
	}()
}

func (j *Job) readRecord(record *client.Job, loaded func()) (err error) {
	if record == nil {
		record, err = j.runner.opts.Client.Job(j.ctx, j.id)
		if err != nil {
			return err
		}
		j.setDetails(record)
	}
	// Watch does not report a queued target until that has its last outcome.
	summary, err := record.Results(j.ctx, j.addResult)
	if err != nil {
		return err
	}
	j.update(func() { j.status.Problem = "" })
	if summary.Pending+summary.Counts[client.Queued] == 0 {
		return nil
	}
	loaded()
	summary, err = record.Watch(j.ctx, j.addResult)
	if err == nil && summary.ExitCode() != 0 {
		j.readDetails() // Somebody may have cancelled it.
	}
	return err
}
