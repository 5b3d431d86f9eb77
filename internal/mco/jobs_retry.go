package mco

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
)

type jobsRetryOptions struct {
	call *callFlags
	client.RetryOptions
}

func newJobsRetryCommand(a *app) *cobra.Command {
	var opts jobsRetryOptions
	cmd := &cobra.Command{
		Use:   "retry ID [INPUT=VALUE...]",
		Short: "Run a job again on just the targets that were not ok",
		Long: `Runs a job again, as a new job, on those of its signed targets that were not ok.
It keeps the job's reason, steps, failure limit, timeout and lock, except those that flags replace.
Targets that are running or queued are left out, and so are the silent ones of an action
that can change things, because they may have run it.
Sensitive inputs are not stored: give them as arguments or with --secret, or be asked.`,
		Example: "  mco jobs retry 3f9a1c0b\n  mco jobs retry 3f9a1c0b --max-failures 2",
		Args:    takes(1, -1),
		RunE:    runWith(a, &opts, runJobsRetry),
	}
	cmd.Flags().BoolVar(&opts.IncludeSilent, "include-silent", false, "include silent targets, which may have run it")
	opts.call = addRunFlags(cmd, new(selectFlags))
	return cmd
}

func runJobsRetry(ctx context.Context, a *app, opts jobsRetryOptions, args []string) error {
	given, err := parseInputs(args[1:])
	if err != nil {
		return usageError(err)
	}
	j, err := a.job(ctx, args[0])
	run, err := a.runInstead(ctx, args[0], err)
	if run != nil {
		return fmt.Errorf("%s is the run of a playbook; mco playbook resume %[1]s does what is left of it", run.ID)
	}
	if err != nil {
		return a.explainDropped(ctx, args[0], err)
	}
	retry, err := j.PlanRetry(ctx, opts.RetryOptions)
	if len(retry.Silent) > 0 {
		a.warn(fmt.Sprintf("left out %s, where the action may have run: %s; --include-silent runs it there too",
			count(len(retry.Silent), "silent target"), someOf(retry.Silent)))
	}
	if err != nil {
		return err
	}
	req := retry.Request
	a.chooseRetrySteps(&req.Rollout, retry.StepsUnknown, opts.call)
	if err := a.askSensitiveInputs(j, given, opts.call.given.Secrets); err != nil {
		return err
	}
	maps.Copy(req.Inputs, given)
	if j.Caller != a.client.Caller() {
		fmt.Fprint(a.stderr, jobHeading(j))
		question := fmt.Sprintf("This job is %s's. Run it in your own name on %s?", j.Caller, count(len(req.Nodes), "node"))
		if err := a.confirm(ctx, question); err != nil {
			return err
		}
	}
	if a.proposing && opts.call.lock == "" && len(retry.Locks) > 0 {
		opts.call.lock = retry.Locks[0]
	}
	for _, name := range retry.Locks {
		if name != opts.call.lock && !opts.call.typed("lock") && !opts.call.given.DryRun {
			if err := a.lock(ctx, name); err != nil {
				return err
			}
		}
	}
	return a.call(ctx, opts.call, req, a.jobView(j))
}

// chooseRetrySteps removes from r the steps that the command line replaces, and says which are
// kept. [callFlags.apply] then adds those of the flags.
func (a *app) chooseRetrySteps(r *client.Rollout, unknown bool, f *callFlags) {
	// Flags in the environment are defaults, so they do not loosen the job's own.
	given := &f.given.Rollout
	replace(&r.Batch, &given.Batch, f.typed("batch"))
	replace(&r.BatchBy, &given.BatchBy, f.typed("batch-by"))
	replace(&r.BatchSleep, &given.BatchSleep, f.typed("batch-sleep"))
	replace(&r.Canary, &given.Canary, f.typed("canary"))
	replace(&r.Concurrency, &given.Concurrency, f.typed("concurrency"))
	replace(&r.MaxFailures, &given.MaxFailures, f.typed("max-failures"))
	switch {
	case unknown && slices.ContainsFunc([]string{"batch", "batch-by", "concurrency"}, f.typed):
		r.Concurrency = 0
	case unknown:
		a.warn("the job's record does not show its steps, as in jobs of an earlier release, " +
			"so the retry calls one node at a time; --batch or --concurrency sets another pace")
	case r.HasSteps() && !a.quiet && !f.onlyErrors:
		fmt.Fprintln(a.stderr, printable.Line("Keeping the job's "+calltext.RolloutFlags(*r)))
	}
}

// replace clears a job's setting if its flag was typed, and otherwise clears the flag's value if
// the job has a setting.
func replace[T comparable](kept, given *T, typed bool) {
	var zero T
	if typed {
		*kept = zero
	} else if *kept != zero {
		*given = zero
	}
}

// askSensitiveInputs prompts for each of the job's sensitive inputs that is in neither given nor
// secrets, and adds the answers to given. It fails if given holds any other input.
func (a *app) askSensitiveInputs(j *client.Job, given agents.Inputs, secrets map[string]string) error {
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
		}
		if err != nil {
			return fmt.Errorf("the input %s is sensitive, so it was not stored, and %w; "+
				"add %s=VALUE or --secret %s=sdb://PROFILE/KEY", name, err, name, name)
		}
		given[name] = agents.Text(string(value))
	}
	return nil
}
