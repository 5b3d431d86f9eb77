package runner

import (
	"context"
	"errors"

	"example.org/muster/client"
)

// Stop sends nothing more of the job, and withdraws its queued requests. Running actions go on.
func (j *Job) Stop(ctx context.Context) error {
	isSending := j.Phase() == Sending
	j.requestStop()
	var summary client.JobSummary
	var err error
	if j.isRecorded {
		summary, err = j.runner.opts.Client.Cancel(ctx, j.id)
	}
	if err != nil && !isSending {
		return err
	}
	j.update(func() {
		j.status.StopRequested = true
		if summary.CancelledBy != "" {
			j.status.CancelledBy = summary.CancelledBy
		}
	})
	return nil
}

// A KillReport says what a kill found. It does not change.
type KillReport struct {
	IsRunning bool
	// Stopped counts the targets on which the action was stopped.
	Stopped int
	// NotOK holds the results of the targets on which the action may still be running.
	NotOK []client.Result
	Err   error
}

// Kill stops the job, and its action where that is running. It returns at once, and the job's
// status tells how the kill went. It does nothing while another kill is under way.
func (j *Job) Kill() {
	j.update(func() {
		if j.status.Kill == nil || !j.status.Kill.IsRunning {
			j.status.Kill = &KillReport{IsRunning: true}
			go j.kill(j.plan)
		}
	})
}

func (j *Job) kill(plan *client.Plan) {
	report := &KillReport{}
	summary, err := j.sendKill(plan, func(r client.Result) {
		if r.KillState() == client.KillStopped {
			report.Stopped++
		}
	})
	report.NotOK, report.Err = summary.NotOK, err
	j.update(func() { j.status.Kill = report })
}

func (j *Job) sendKill(plan *client.Plan, see func(client.Result)) (client.Summary, error) {
	ctx := j.runner.ctx
	if plan != nil {
		defer j.requestStop() // This ends a pause between batches.
		return plan.Kill(ctx, see)
	}
	if !j.isRecorded {
		return client.Summary{}, errors.New("the call has ended, and has no record")
	}
	record, err := j.runner.opts.Client.Job(ctx, j.id)
	if err != nil {
		return client.Summary{}, err
	}
	return record.Kill(ctx, see)
}
