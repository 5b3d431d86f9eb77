package mco

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/config"
)

// puppetRunOptions are the options that runonce and runall share.
type puppetRunOptions struct {
	actionOptions
	tail bool
}

func (o *puppetRunOptions) addFlags(cmd *cobra.Command) {
	o.actionOptions.addFlags(cmd)
	in := o.inputs
	for _, option := range []struct{ name, usage, negatedUsage string }{
		{"noop", noopUsage, "make changes even where Puppet is set to noop"},
		{"splay", "start after a random delay", "start at once"},
		{
			"use_cached_catalog",
			"apply the last catalog, without asking the server",
			"ask the server even where Puppet is set not to",
		},
	} {
		in.addBool(option.name, option.usage)
		in.flags.BoolFunc("no-"+option.name, option.negatedUsage, func(text string) error {
			off, err := config.ParseBool(text)
			if off {
				in.set(option.name, "false")
			}
			return err
		})
	}
	in.addBool("force", "start at once, as --no-splay")
	in.addText("splaylimit", "", "splaylimit", "the longest delay, in `SECONDS`")
	in.addList("tags", "apply only the resources with these `TAGS`")
	in.addList("skip_tags", "leave out the resources with these `TAGS`")
	addEnvironmentFlag(in)
	in.addBool("ignoreschedules", "apply resources outside their schedules too")
	in.addText("server", "", "server", "use this Puppet server, as `HOST[:PORT]`, where nodes allow that")
	in.flags.Func("max-wait", "stop waiting for a run after this `TIME` (default 30m)", func(text string) error {
		limit, err := config.ParseDuration(text)
		in.setSeconds("timeout", limit)
		return err
	})
	in.flags.BoolVar(&o.tail, "tail", false, "wait, and show Puppet's output as it comes")
}

func newPuppetRunOnceCommand(a *app) *cobra.Command {
	var opts puppetRunOptions
	cmd := &cobra.Command{
		Use:     "runonce",
		Short:   "Start a run and, with --wait, report how it went",
		Example: "  mco puppet runonce --wait --noop --tags nginx -C web",
		Args:    takes(0, 0),
		RunE:    runWith(a, &opts, runPuppetRunOnce),
	}
	opts.addFlags(cmd)
	opts.inputs.addBool("wait", "wait for each run, and fail if it fails (default: only in a rollout)")
	opts.inputs.addBool("skip_disabled", "succeed, without a run, where Puppet is disabled")
	return cmd
}

func runPuppetRunOnce(ctx context.Context, a *app, opts puppetRunOptions, _ []string) error {
	v := a.successes(textOutput("summary"))
	// A run that has only started says nothing about whether the next batch is safe.
	if opts.call.given.Rollout.HasSteps() && opts.inputs.values["wait"] == nil {
		opts.inputs.set("wait", "true")
	}
	if opts.tail {
		opts.inputs.set("wait", "true")
		opts.call.noProgress = true
		v = a.tailed(v)
	}
	return a.callAction(ctx, opts.actionOptions, "puppet", "runonce", v)
}

type puppetRunAllOptions struct {
	puppetRunOptions
	rerun time.Duration
}

func newPuppetRunAllCommand(a *app) *cobra.Command {
	var opts puppetRunAllOptions
	cmd := &cobra.Command{
		Use:     "runall N",
		Short:   "Run Puppet where it is enabled, N nodes at a time, until a run fails",
		Example: "  mco puppet runall 10 --max-failures 2 -F environment=production",
		Args:    takes(1, 1),
		RunE:    runWith(a, &opts, runPuppetRunAll),
	}
	cmd.Flags().Var(durationFlag{&opts.rerun}, "rerun", "repeat until interrupted, starting a pass at most this often")
	opts.addFlags(cmd)
	return cmd
}

func runPuppetRunAll(ctx context.Context, a *app, opts puppetRunAllOptions, args []string) error {
	flags := opts.call
	concurrency, err := strconv.Atoi(args[0])
	switch {
	case err != nil || concurrency < 1:
		return usageError(fmt.Errorf("runall takes the number of nodes to run at a time, from 1 up, not %q", args[0]))
	case opts.rerun > 0 && a.proposing:
		return usageError(errors.New("--rerun cannot be proposed, because a node runs a proposal only once"))
	case opts.rerun > 0 && (flags.json || flags.given.DryRun):
		return usageError(errors.New("--rerun never ends, so it cannot go with --json or --dry-run; --jsonl streams"))
	}
	opts.inputs.set("wait", "true")
	opts.inputs.set("skip_disabled", "true")
	base, err := opts.inputs.request("puppet", "runonce")
	if err != nil {
		return err
	}
	base.Rollout.Concurrency = concurrency
	if flags.given.Rollout.Canary > 0 {
		// A disabled node would pass as a canary without having run Puppet.
		base.Filter.Select = []string{"puppet().enabled=true"}
	}
	if a.proposing {
		return a.propose(ctx, flags, base)
	}
	for {
		nextPass := time.After(opts.rerun)
		v := a.puppetRunsView()
		if opts.tail {
			flags.noProgress = true
			v = a.tailed(v)
		}
		req := base
		plan, err := a.prepare(ctx, flags, &req)
		if err != nil {
			return err
		}
		summary, err := a.run(ctx, flags, &req, plan, v)
		if err != nil {
			return err
		}
		if opts.rerun == 0 || summary.Stopped != "" || !a.waitFor(nextPass) {
			return exit(summary.ExitCode())
		}
		// Later passes must not take the lock, read stdin or ask for confirmation again.
		flags.lock = ""
		flags.all = true
		flags.confirmed = true
		base.Nodes = req.Nodes
	}
}

// waitFor waits for a timer. It returns false if mco was told to stop, before or during the wait.
func (a *app) waitFor(timer <-chan time.Time) bool {
	select {
	case <-timer:
	case <-a.stop:
	}
	select {
	case <-a.stop:
		return false
	default:
		return true
	}
}
