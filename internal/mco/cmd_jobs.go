package mco

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
)

func newJobsCommand(a *app) *cobra.Command {
	return parent("jobs", "Look at, cancel and retry stored jobs",
		newJobsListCommand(a),
		newJobsShowCommand(a, "show", "Print a job and the outcomes that it has now", (*client.Job).Results),
		newJobsShowCommand(a, "watch", "Print a job's outcomes as they come, until none is running or queued",
			(*client.Job).Watch),
		newJobsCancelCommand(a),
		newJobsRetryCommand(a),
	)
}

func (a *app) jobOutcomes(j client.JobSummary) string {
	texts := a.counts(j.Counts)
	if j.Running > 0 {
		texts = append(texts, fmt.Sprintf("%d %s", j.Running, client.Running))
	}
	return strings.Join(append(texts, calltext.States(j)...), ", ")
}

func (a *app) job(ctx context.Context, id string) (*client.Job, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Job(ctx, id)
}

type jobsShowOptions struct {
	read   jobReader
	live   bool
	output *outputFlags
}

// A jobReader passes each of a job's results to a function. It is [client.Job.Results] or
// [client.Job.Watch].
type jobReader func(*client.Job, context.Context, func(client.Result)) (client.Summary, error)

// newJobsShowCommand returns the show or the watch command.
func newJobsShowCommand(a *app, name, short string, read jobReader) *cobra.Command {
	opts := jobsShowOptions{read: read, live: name == "watch"}
	cmd := &cobra.Command{
		Use:   name + " ID",
		Short: short,
		Long: short + `.
The caller's and the nodes' signatures are verified. It exits as the call would,
and with 2 if a target is still running, or the outputs were dropped.
The start of an id is enough.`,
		Args: takes(1, 1),
		RunE: runWith(a, &opts, runJobsShow),
	}
	opts.output = addReplyFlags(cmd)
	return cmd
}

func runJobsShow(ctx context.Context, a *app, opts jobsShowOptions, args []string) error {
	flags := opts.output
	j, err := a.job(ctx, args[0])
	run, err := a.runInstead(ctx, args[0], err)
	if run != nil {
		return a.showRun(ctx, run, opts)
	}
	dropped, err := a.droppedEntry(ctx, args[0], err)
	if dropped != nil {
		return a.showDropped(dropped, flags)
	}
	if err == nil && (flags.where.isSet() || flags.table.isSet()) {
		outputs := client.OutputsOf(a.jobSchemas(ctx, j), j.Agent, j.Action)
		err = cmp.Or(flags.where.check(j.Agent, j.Action, outputs), flags.checkTable(j.Agent, j.Action, outputs))
	}
	if err != nil {
		return err
	}
	if !flags.machine() && !flags.onlyErrors {
		fmt.Fprint(a.stdout, jobHeading(j))
	}
	out := a.jobReport(ctx, flags, j, opts.live)
	out.call = newShownCall(j.JobSummary, j.CallDetails, false)
	pending := make(map[string]bool, len(j.Nodes))
	for _, node := range j.Nodes {
		pending[node] = true
	}
	summary, err := opts.read(j, ctx, func(r client.Result) {
		delete(pending, r.Sender)
		if r.DataDropped {
			a.warn("the record has the outcome of " + r.Sender + ", but not its output")
		}
		out.result(r)
	})
	if err != nil {
		out.abandon()
		return err
	}
	out.running(j.ID, j.Agent, j.Action, pending)
	if err := out.finish(summary); err != nil {
		return err
	}
	if summary.Pending > 0 {
		if flags.machine() || flags.onlyErrors {
			a.warn(count(summary.Pending, "target") + " still running")
		}
		return exit(2)
	}
	return exit(summary.ExitCode())
}

type jobsCancelOptions struct {
	json, kill bool
	flags      *pflag.FlagSet
}

func newJobsCancelCommand(a *app) *cobra.Command {
	var opts jobsCancelOptions
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "Withdraw a job's queued requests, and stop its rollout",
		Long: `Withdraws the queued requests that no node has been given, and stops a rollout
before its next batch. An action that is running goes on, unless --kill is given.

With --kill, it says for each target whether the action was stopped, and exits 0
only if it is running nowhere. Nodes obey the job's own caller, and those whom
their kill.policy allows.`,
		Args: takes(1, 1),
		RunE: runWith(a, &opts, runJobsCancel),
	}
	cmd.Flags().BoolVarP(&opts.json, "json", "j", false, "print the job's summary as JSON, or with --kill each target's result")
	cmd.Flags().BoolVar(&opts.kill, "kill", false, "also stop the action where it is running")
	addReasonFlag(cmd)
	opts.flags = cmd.Flags()
	return cmd
}

func runJobsCancel(ctx context.Context, a *app, opts jobsCancelOptions, args []string) error {
	if opts.kill {
		return a.killJob(ctx, args[0], opts.json)
	}
	if opts.flags.Changed("reason") {
		return usageError(errors.New("--reason goes to the nodes with --kill, and a plain cancel calls no node"))
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	j, err := c.Cancel(ctx, args[0])
	if client.IsNotFound(err) {
		run, runErr := c.CancelRun(ctx, args[0])
		if !errors.Is(runErr, client.ErrNoRuns) {
			j, err = run, runErr
		}
	}
	switch {
	case err != nil:
		return err
	case opts.json:
		return a.printJSON(j)
	case j.CancelledBy == "":
		_, err = fmt.Fprintf(a.stdout, "Job %s had already ended: %s\n", printable.Line(j.ID), a.jobOutcomes(j))
	default:
		_, err = fmt.Fprintf(a.stdout, "Job %s: %s\n", printable.Line(j.ID), a.jobOutcomes(j))
	}
	return err
}
