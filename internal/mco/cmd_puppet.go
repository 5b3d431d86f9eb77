package mco

import (
	"context"
	"errors"
	"maps"

	"github.com/spf13/cobra"
)

func newPuppetCommand(a *app) *cobra.Command {
	return parent("puppet", "Run, lock and inspect Puppet on nodes",
		newPuppetReportCommand(a, "status", "Show what Puppet is doing on each node", "status", a.puppetStatusView),
		newPuppetReportCommand(a, "count", "Count the nodes in each state", "status", a.puppetCountView),
		newPuppetReportCommand(a, "summary", "Summarize the last runs", "last_run_summary", a.puppetSummaryView),
		newPuppetLockCommand(a, "disable", "Keep Puppet from running, with MESSAGE as the reason"),
		newPuppetLockCommand(a, "enable", "Let Puppet run or, with MESSAGE, only where that was the reason"),
		newPuppetRunOnceCommand(a),
		newPuppetRunAllCommand(a),
		newPuppetResourceCommand(a),
	)
}

type puppetReportOptions struct {
	actionOptions
	action  string
	newView func() view
}

// newPuppetReportCommand returns a command that prints the replies to a read-only action.
func newPuppetReportCommand(a *app, name, short, action string, newView func() view) *cobra.Command {
	opts := puppetReportOptions{action: action, newView: newView}
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runPuppetReport),
	}
	opts.addFlags(cmd)
	return cmd
}

func runPuppetReport(ctx context.Context, a *app, opts puppetReportOptions, _ []string) error {
	return a.callAction(ctx, opts.actionOptions, "puppet", opts.action, opts.newView())
}

type puppetLockOptions struct {
	actionOptions
	action string
}

// newPuppetLockCommand returns the enable or the disable command.
func newPuppetLockCommand(a *app, action, short string) *cobra.Command {
	opts := puppetLockOptions{action: action}
	cmd := &cobra.Command{
		Use:     action + " [MESSAGE]",
		Short:   short,
		Example: "  mco puppet " + action + " 'kernel upgrade' -C web",
		Args:    takes(0, 1),
		RunE:    runWith(a, &opts, runPuppetLock),
	}
	opts.addFlags(cmd)
	opts.inputs.addNoop()
	return cmd
}

func runPuppetLock(ctx context.Context, a *app, opts puppetLockOptions, args []string) error {
	if len(args) == 1 {
		if args[0] == "" && opts.action == "enable" {
			return errors.New("the message is empty; leave it out to enable Puppet whatever the reason")
		}
		opts.inputs.set("message", args[0])
	}
	return a.callAction(ctx, opts.actionOptions, "puppet", opts.action, a.successes(textOutput("status")))
}

func newPuppetResourceCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:     "resource TYPE NAME [PROPERTY=VALUE...]",
		Short:   "Apply one resource, on nodes that allow its type",
		Example: "  mco puppet resource host db1 ip=10.0.0.5 -C app",
		Args:    takes(2, -1),
		RunE:    runWith(a, &opts, runPuppetResource),
	}
	opts.addFlags(cmd)
	opts.inputs.addBool("noop", noopUsage)
	addEnvironmentFlag(opts.inputs)
	return cmd
}

func runPuppetResource(ctx context.Context, a *app, opts actionOptions, args []string) error {
	inputs, err := parseInputs(append([]string{"type=" + args[0], "name=" + args[1]}, args[2:]...))
	if err != nil {
		return usageError(err)
	}
	maps.Copy(inputs, opts.inputs.values) // Flags override arguments, so --noop wins over noop=false.
	opts.inputs.values = inputs
	return a.callAction(ctx, opts, "puppet", "resource", a.grouped(textOutput("result")))
}

func addEnvironmentFlag(in *inputFlags) {
	in.addText("environment", "E", "environment", "use this Puppet `ENVIRONMENT`")
}
