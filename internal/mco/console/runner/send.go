package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/retry"
)

func (r *Runner) newOwnJob(req client.Request, plan *client.Plan) *Job {
	record := &client.Job{
		JobSummary: client.JobSummary{
			ID: plan.ID, Caller: r.opts.Client.Caller(), Agent: req.Agent, Action: req.Action, Reason: req.Reason,
			Started: time.Now(), Targets: len(plan.Targets),
		},
		CallDetails: client.CallDetails{Collective: req.Collective, Filter: req.Filter, Inputs: req.Inputs},
		Nodes:       plan.Targets,
	}
	j := r.newJob(record, plan.Action, Pending)
	j.plan, j.isOwn = plan, true
	j.isPaced = req.Rollout.Concurrency > 0 && !req.DryRun
	j.isRecorded = r.opts.Client.KeepsJobs() && !req.DryRun && !req.NoRecord
	s := &j.status
	s.Inputs, s.MaskedInputs = nil, plan.MaskedInputs() // The request's inputs may be sensitive.
	s.IsOwn, s.IsRecorded, s.DryRun, s.Batches = true, j.isRecorded, req.DryRun, len(plan.Batches)
	return j
}

// run runs the job's plan. It reports on sent whether the call went out, and calls end once this
// process has nothing more to send or wait for.
func (j *Job) run(held *heldLocks, sent chan<- error, end func()) {
	over := make(chan struct{})
	go j.stopOn(j.runner.opts.Stop, over)
	for _, lock := range held.locks {
		go j.stopOn(lock.Lost(), over)
	}
	underWay := sync.OnceFunc(func() {
		sent <- nil
		if j.isRecorded {
			go j.readDetails()
		}
	})
	observer := client.Observer{
		Stop:   j.stop,
		Output: j.addOutput,
		Batch: func(b client.Batch) {
			j.update(func() {
				j.status.Batch, j.status.Batches = b.Number, b.Of
				if !j.isPaced {
					j.markRunning(b.Targets)
				}
			})
			underWay()
		},
		Result: func(r client.Result) {
			j.addResult(r)
			underWay()
		},
		Waiting: func(name, text string) {
			j.updateTarget(name, func(i int) { j.targets[i].waiting = text })
		},
	}
	if j.isPaced {
		observer.Admit = func(names []string) ([]client.Result, error) {
			j.update(func() { j.markRunning(names) })
			return nil, nil
		}
	}
	summary, err := j.plan.Run(j.ctx, observer)
	close(over)
	end()
	if err != nil {
		sent <- err
		return
	}
	goesOn := j.isRecorded && summary.Pending+summary.Counts[client.Queued] > 0
	j.update(func() {
		j.plan, j.status.Stopped, j.status.Phase = nil, summary.Stopped, Following
		if !goesOn {
			j.status.Phase, j.status.Elapsed = Ended, summary.Elapsed
		}
		j.markRunning(j.names)
	})
	underWay()
	if goesOn {
		j.follow(nil)
	} else if j.isRecorded && summary.ExitCode() != 0 {
		j.readDetails() // Somebody may have cancelled it.
	}
}

func (j *Job) stopOn(signal, over <-chan struct{}) {
	select {
	case <-signal:
		j.requestStop()
	case <-over:
	}
}

func (j *Job) markRunning(names []string) {
	for _, name := range names {
		i, found := slices.BinarySearchFunc(j.names, name, compareNames)
		if found && j.targets[i].state == Pending {
			j.targets[i].state = client.Running
		}
	}
}

// readDetails takes from the record what a request does not show, such as its approvers. A call
// does not wait for its record, so that may not exist at first.
func (j *Job) readDetails() {
	ctx, cancel := context.WithTimeout(j.ctx, 10*time.Second)
	defer cancel()
	for {
		record, err := j.runner.opts.Client.Job(ctx, j.id)
		if err == nil {
			j.setDetails(record)
			return
		}
		if !retry.Sleep(ctx, 500*time.Millisecond) {
			return
		}
	}
}

func (j *Job) setDetails(record *client.Job) {
	j.update(func() {
		s := &j.status
		s.CallDetails, s.MaskedInputs, s.Reason = record.CallDetails, nil, record.Reason
		if record.CancelledBy != "" {
			s.CancelledBy = record.CancelledBy
		}
	})
}
