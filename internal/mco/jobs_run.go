package mco

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/wire/protocol"
)

// runInstead reads the run with an id if jobErr says that no job has it. Otherwise it returns jobErr.
func (a *app) runInstead(ctx context.Context, id string, jobErr error) (*client.Run, error) {
	if !client.IsNotFound(jobErr) {
		return nil, jobErr
	}
	run, err := a.client.Run(ctx, id)
	if errors.Is(err, client.ErrNoRuns) {
		return nil, jobErr
	}
	return run, err
}

// A shownStep is a step of a run, with the ids of its jobs.
type shownStep struct {
	client.RunStep
	Jobs []string `json:"jobs"`
}

// showRun is mco jobs show, and watch, for the run of a playbook.
func (a *app) showRun(ctx context.Context, run *client.Run, opts jobsShowOptions) error {
	if opts.output.where.isSet() {
		return usageError(errors.New("--where chooses among the replies of one call; give the id of a step's job"))
	}
	if opts.output.table.isSet() {
		return usageError(errTableOfRun)
	}
	var err error
	for opts.live && run.State == protocol.RunRunning && retry.Sleep(ctx, time.Second) {
		if run, err = a.client.Run(ctx, run.ID); err != nil {
			return err
		}
	}
	jobs, err := run.Jobs(ctx)
	if err != nil {
		return err
	}
	steps, code := stepsWithJobs(run, jobs), 0
	if !run.IsComplete() {
		code = exitFailed
	}
	switch {
	case opts.output.machine():
		entries := a.jsonWriter(opts.output)
		entries.add(struct {
			*client.Run
			Steps []shownStep `json:"steps"`
		}{run, steps})
		err = entries.close()
	case code != 0 || !opts.output.onlyErrors:
		_, err = fmt.Fprint(a.stdout, runHeading(run)+"\n"+a.stepsText(steps))
	}
	if err != nil {
		return err
	}
	return exit(code)
}

// stepsWithJobs returns a run's steps. One that has a job and no result yet is named by its key.
func stepsWithJobs(run *client.Run, jobs []client.RunJob) []shownStep {
	steps := []shownStep{}
	for _, step := range run.Steps() {
		steps = append(steps, shownStep{step, []string{}})
	}
	for _, j := range jobs {
		i := slices.IndexFunc(steps, func(s shownStep) bool { return s.Key == j.Step })
		if i < 0 {
			i = len(steps)
			steps = append(steps, shownStep{RunStep: client.RunStep{Key: j.Step, Name: j.Step, Counts: map[client.Outcome]int{}}})
		}
		steps[i].Jobs = append(steps[i].Jobs, j.ID)
	}
	return steps
}

func (a *app) stepsText(steps []shownStep) string {
	rows := [][]string{{"STEP", "ACTION", "JOBS", "OUTCOMES"}}
	var problems strings.Builder
	for _, step := range steps {
		const most = 3
		var ids []string
		if hidden := len(step.Jobs) - most; hidden > 0 && !a.verbose {
			ids, step.Jobs = []string{fmt.Sprintf("(%d earlier)", hidden)}, step.Jobs[hidden:]
		}
		for _, id := range step.Jobs {
			ids = append(ids, fmt.Sprintf("%.12s", id))
		}
		rows = append(rows, []string{step.Name, step.Action, strings.Join(ids, " "), ""})
		if len(step.NotOK) > 0 {
			name := a.stdout.paint(bold, printable.Line(step.Name))
			problems.WriteString("\n" + name + "\n" + indented(notOK(a.stdout, step.NotOK), "  "))
		}
	}
	layout := table.Layout{Style: func(row, column int, text string) string {
		if row > 0 && rows[0][column] == "OUTCOMES" {
			return strings.Join(a.counts(steps[row-1].Counts), ", ")
		}
		return text
	}}
	return layout.Format(rows) + problems.String()
}

// runHeading describes a run. All of it is signed, except the state.
func runHeading(run *client.Run) string {
	first, last := run.Attempts[0], run.Attempts[len(run.Attempts)-1]
	var rows [][2]string
	add := func(label string, lines ...string) {
		for i := range lines {
			lines[i] = printable.Line(lines[i])
		}
		if text := strings.Join(lines, "\n"); text != "" {
			rows = append(rows, [2]string{label, text})
		}
	}
	var inputs, resumed []string
	for _, name := range slices.Sorted(maps.Keys(first.Inputs)) {
		inputs = append(inputs, name+"="+first.Inputs[name])
	}
	for _, name := range first.Sensitive {
		inputs = append(inputs, name+" (sensitive, not stored)")
	}
	const layout = time.DateTime + " MST"
	for _, attempt := range run.Attempts[1:] {
		resumed = append(resumed, attempt.Started.Format(layout)+" by "+attempt.Caller)
	}
	add("Run", run.ID)
	add("Playbook", first.Playbook)
	add("File", last.Path)
	add("Caller", first.Caller)
	add("Started", first.Started.Format(layout))
	add("Resumed", resumed...)
	add("Inputs", inputs...)
	add("Reason", last.Reason)
	add("Lock", first.Lock)
	add("State", string(run.State))
	add("Cause", last.Stopped)
	add("Cancelled by", run.CancelledBy)
	return labelled(rows)
}

// killRun is mco jobs cancel --kill for the run of a playbook. It spares the clean-up steps.
func (a *app) killRun(ctx context.Context, run *client.Run, json bool) error {
	if _, err := a.client.CancelRun(ctx, run.ID); err != nil {
		return err
	}
	listed, err := run.Jobs(ctx)
	if err != nil {
		return err
	}
	var jobs []*client.Job
	targets := 0
	for _, l := range listed {
		if !l.Active || l.Cleanup {
			continue
		}
		j, _, err := run.Job(ctx, l)
		if err != nil {
			return err
		}
		jobs, targets = append(jobs, j), targets+len(j.Nodes)
	}
	if !json {
		fmt.Fprintf(a.stdout, "Run %s: %s\n", run.ID, printable.Line(run.Action+" by "+run.Caller))
	}
	v := a.successes(func(r client.Result) string { return r.Message })
	out := a.report(&outputFlags{json: json}, v, agents.Action{}, targets)
	var total client.Summary
	for _, j := range jobs {
		summary, err := j.Kill(ctx, func(r client.Result) {
			total.Add(r)
			out.result(r)
		})
		if err != nil {
			out.abandon()
			return err
		}
		total.Elapsed += summary.Elapsed
	}
	if err := out.finish(total); err != nil {
		return err
	}
	return exit(total.ExitCode())
}
