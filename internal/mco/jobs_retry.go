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
)

type jobsRetryOptions struct{ call *callFlags }

func newJobsRetryCommand(a *app) *cobra.Command {
	var opts jobsRetryOptions
	cmd := &cobra.Command{
		Use:   "retry ID [INPUT=VALUE...]",
		Short: "Run a job again on just the targets that were not ok",
		Long: `Runs a job again, as a new job, on those of its signed targets that were not ok.
A silent target may have run it already. Targets that are running or queued are left out.
Sensitive inputs are not stored: give them as arguments or with --secret, or be asked.`,
		Example: "  mco jobs retry 3f9a1c0b --batch 5 --max-failures 0",
		Args:    takes(1, -1),
		RunE:    runWith(a, &opts, runJobsRetry),
	}
	opts.call = addRunFlags(cmd, new(selectFlags))
	return cmd
}

func runJobsRetry(ctx context.Context, a *app, opts jobsRetryOptions, args []string) error {
	given, err := parseInputs(args[1:])
	if err != nil {
		return usageError(err)
	}
	j, err := a.job(ctx, args[0])
	if err != nil {
		return err
	}
	req, err := j.Retry(ctx)
	if err != nil {
		return err
	}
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
	return a.call(ctx, opts.call, req, a.streamed())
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
