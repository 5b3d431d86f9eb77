package mco

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// jobsCommands returns the commands for stored jobs.
func jobsCommands(a *app) []*cobra.Command {
	return []*cobra.Command{parent("jobs", "Look at, cancel and retry stored jobs",
		jobsListCommand(a),
		jobsShowCommand(a, "show", "Print a job and the outcomes that it has now", (*client.Job).Results),
		jobsShowCommand(a, "watch", "Print a job's outcomes as they come, until none is running or queued", (*client.Job).Watch),
		jobsCancelCommand(a), jobsRetryCommand(a))}
}

func jobsListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the newest jobs: yours, or everyone's for an administrator", Args: takes(0, 0)}
	limit := cmd.Flags().Uint16("limit", 20, "list at most `N` jobs; 0 is up to 1,000")
	asJSON := cmd.Flags().BoolP("json", "j", false, "print a JSON array")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		jobs, err := c.Jobs(cmd.Context(), int(*limit))
		switch {
		case err != nil:
			return err
		case *asJSON:
			return a.printJSON(jobs)
		case len(jobs) == 0:
			_, err = fmt.Fprintln(a.stderr, "There are no jobs.")
			return err
		}
		table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tSTARTED\tCALLER\tACTION\tOUTCOMES")
		for _, j := range jobs {
			fmt.Fprintf(table, "%.12s\t%s\t%s\t%s\t%s\n", printable.Line(j.ID), j.Started.Format(time.DateTime),
				printable.Line(j.Caller), printable.Line(j.Agent+" "+j.Action), a.jobOutcomes(j))
		}
		return table.Flush()
	}
	return cmd
}

func (a *app) jobOutcomes(j client.JobSummary) string {
	texts, running := a.counts(j.Counts), j.Targets
	for _, n := range j.Counts {
		running -= n
	}
	if running > 0 {
		texts = append(texts, fmt.Sprintf("%d running", running))
	}
	if j.CancelledBy != "" {
		texts = append(texts, "cancelled by "+printable.Line(j.CancelledBy))
	}
	return strings.Join(texts, ", ")
}

func (a *app) job(ctx context.Context, id string) (*client.Job, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Job(ctx, id)
}

func jobsShowCommand(a *app, name, short string, read func(*client.Job, context.Context, func(client.Result)) (client.Summary, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " ID", Short: short, Args: takes(1, 1),
		Long: short + ".\nThe caller's and the nodes' signatures are verified. It exits as the call would,\nand with 2 if a target has no outcome yet. The start of an id is enough.",
	}
	flags := addOutputFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j, err := a.job(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if !flags.machine() && !flags.onlyErrors {
			fmt.Fprint(a.stdout, jobHeading(j))
		}
		// Without its description, which the fleet may no longer have, every reply is shown.
		out := a.report(flags, a.streamed(), agents.Action{Name: j.Action, Display: "always"}, len(j.Nodes))
		summary, err := read(j, cmd.Context(), out.result)
		if err != nil {
			out.abandon()
			return err
		}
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
	return cmd
}

func jobHeading(j *client.Job) string {
	rows := [][2]string{
		{"Job", j.ID}, {"Caller", j.Caller}, {"Started", j.Started.Format(time.DateTime + " MST")},
		{"Action", j.Agent + " " + j.Action}, {"Targets", count(j.Targets, "node") + " in " + j.Collective},
	}
	add := func(label string, lines []string) {
		if len(lines) > 0 {
			rows = append(rows, [2]string{label, strings.Join(lines, "\n")})
		}
	}
	var filters, inputs []string
	for flag, items := range map[string][]string{
		"-F": j.Filter.Facts, "-C": j.Filter.Classes, "-A": j.Filter.Agents, "-I": j.Filter.Identities, "-W": j.Filter.With, "-S": j.Filter.Select,
	} {
		for _, item := range items {
			filters = append(filters, flag+" "+printable.Line(item))
		}
	}
	for name, value := range j.Inputs {
		inputs = append(inputs, printable.Line(name)+"="+valueText(value))
	}
	for name, reference := range j.Secrets {
		inputs = append(inputs, printable.Line(name+" from "+reference))
	}
	for _, name := range j.Sensitive {
		inputs = append(inputs, printable.Line(name)+" (sensitive, not stored)")
	}
	slices.Sort(filters)
	slices.Sort(inputs)
	add("Filter", filters)
	add("Inputs", inputs)
	if j.CancelledBy != "" {
		add("Cancelled by", []string{printable.Line(j.CancelledBy)})
	}
	return labelled(rows)
}

func jobsCancelCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "cancel ID", Short: "Withdraw a job's queued requests, and stop its rollout", Args: takes(1, 1),
		Long: "Withdraws the queued requests that no node has been given, and stops a rollout\nbefore its next batch. An action that is running goes on.",
	}
	asJSON := cmd.Flags().BoolP("json", "j", false, "print the job's summary as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		j, err := c.Cancel(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case *asJSON:
			return a.printJSON(j)
		case j.CancelledBy == "":
			_, err = fmt.Fprintf(a.stdout, "Job %s had already ended: %s\n", printable.Line(j.ID), a.jobOutcomes(j))
		default:
			_, err = fmt.Fprintf(a.stdout, "Job %s: %s\n", printable.Line(j.ID), a.jobOutcomes(j))
		}
		return err
	}
	return cmd
}

func jobsRetryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry ID [INPUT=VALUE...]", Short: "Run a job again on just the targets that were not ok", Args: takes(1, -1),
		Long: `Runs a job again, as a new job, on those of its signed targets that were not ok.
A silent target may have run it already. Targets that are running or queued are left out.
Sensitive inputs are not stored: give them as arguments or with --secret, or be asked.`,
		Example: "  mco jobs retry 3f9a1c0b --batch 5 --max-failures 0",
	}
	flags := addRunFlags(cmd, new(selectFlags))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		given, err := parseInputs(args[1:])
		if err != nil {
			return usageError(cmd, err)
		}
		j, err := a.job(ctx, args[0])
		if err != nil {
			return err
		}
		req, err := j.Retry(ctx)
		if err != nil {
			return err
		}
		if err := a.askAgain(j, given, flags.given.Secrets); err != nil {
			return err
		}
		maps.Copy(req.Inputs, given)
		if j.Caller != a.client.Caller() {
			fmt.Fprint(a.stderr, jobHeading(j))
			if err := a.confirm(ctx, fmt.Sprintf("This job is %s's. Run it in your own name on %s?", j.Caller, count(len(req.Nodes), "node"))); err != nil {
				return err
			}
		}
		return a.call(ctx, flags, req, a.streamed())
	}
	return cmd
}

// askAgain adds to given the sensitive inputs that neither it nor secrets has.
func (a *app) askAgain(j *client.Job, given agents.Inputs, secrets map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(j.Sensitive, name) {
			return fmt.Errorf("%q is not one of the job's sensitive inputs, and a retry keeps the others as they were", name)
		}
	}
	for _, name := range j.Sensitive {
		if given[name] != nil || secrets[name] != "" {
			continue
		}
		value, err := a.passphrase("The sensitive input " + name)
		if errors.Is(err, context.Canceled) {
			return err
		} else if err != nil {
			return fmt.Errorf("the input %s is sensitive, so it was not stored, and %w; add %s=VALUE or --secret %s=sdb://PROFILE/KEY", name, err, name, name)
		}
		given[name] = agents.Text(string(value))
	}
	return nil
}
