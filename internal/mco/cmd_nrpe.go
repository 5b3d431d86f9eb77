package mco

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// A checkState is a monitoring plugin's exit code.
type checkState int

const (
	checkOK checkState = iota
	checkWarning
	checkCritical
	checkUnknown
)

func (s checkState) String() string { return [...]string{"OK", "WARNING", "CRITICAL", "UNKNOWN"}[s] }

func newNRPECommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:   "nrpe [CHECK [ARGUMENT...]]",
		Short: "Run monitoring checks, and exit as a monitoring plugin does",
		Long: `Run a monitoring check on each node or, with no CHECK, all that take no arguments.

Exits 2 if any is CRITICAL, else 1 if any is WARNING, else 3 if any is UNKNOWN or
could not be run, else 0.`,
		Example:     "  mco nrpe check_load -C web\n  mco nrpe check_disk 20% 10% /var",
		Annotations: map[string]string{freeWordsKey: checkCommand},
	}
	opts.addFlags(cmd)
	opts.inputs.addText("wait", "", "timeout", "stop a check after this many `SECONDS` (default 30)")

	// A monitoring system would read mco's usual exit code 1 as WARNING, so every error exits as UNKNOWN.
	exitUnknown := func(err error) error {
		if _, isExit := errors.AsType[exitCode](err); err == nil || isExit {
			return err
		}
		a.printError(cmd, err)
		return exitCode(checkUnknown)
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return exitUnknown(flagError(cmd, err)) })
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return exitUnknown(cmd.ValidateFlagGroups()) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return exitUnknown(runNRPE(cmd.Context(), a, opts, args))
	}
	return cmd
}

func runNRPE(ctx context.Context, a *app, opts actionOptions, args []string) error {
	summary, err := a.runChecks(ctx, opts, args)
	if err != nil {
		// Monitoring systems read only stdout, so the reason goes there too.
		if !opts.call.machine() && !a.stdout.terminal {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			fmt.Fprintln(a.stdout, "UNKNOWN: "+printable.Line(reason))
		}
		return err
	}
	worst, _ := tallyChecks(summary)
	return exit(int(worst))
}

func (a *app) runChecks(ctx context.Context, opts actionOptions, args []string) (client.Summary, error) {
	action, name := "runallcommands", "all checks"
	if len(args) > 0 {
		action, name = "runcommand", args[0]
		opts.inputs.set("command", name)
	}
	if len(args) > 1 {
		if slices.ContainsFunc(args[1:], func(arg string) bool { return strings.Contains(arg, "!") }) {
			return client.Summary{}, errors.New("a check's argument cannot contain !, which separates them on the node")
		}
		opts.inputs.set("args", strings.Join(args[1:], "!"))
	}
	if opts.call.given.Detach {
		return client.Summary{}, errors.New("--detach would leave no result to report; use mco rpc nrpe")
	}
	req, err := opts.inputs.request("nrpe", action)
	if err != nil {
		return client.Summary{}, err
	}
	if a.proposing {
		return client.Summary{}, a.propose(ctx, opts.call, req)
	}
	plan, err := a.prepare(ctx, opts.call, &req)
	if err != nil {
		return client.Summary{}, err
	}
	return a.run(ctx, opts.call, &req, plan, a.checksView(name, opts.call.display))
}

// tallyChecks counts the nodes in each state, and returns the worst state. If a check is not OK,
// its node replies with a failure whose message is the state. Any other failure counts as UNKNOWN.
func tallyChecks(s client.Summary) (worst checkState, nodes [4]int) {
	nodes[checkOK] = s.Counts[client.OK]
	for _, r := range s.NotOK {
		switch failed := r.Outcome == client.Failed; {
		case r.Unmatched:
		case failed && r.Message == checkWarning.String():
			nodes[checkWarning]++
		case failed && r.Message == checkCritical.String():
			nodes[checkCritical]++
		default:
			nodes[checkUnknown]++
		}
	}
	for _, state := range []checkState{checkCritical, checkWarning, checkUnknown, checkOK} {
		if nodes[state] > 0 {
			return state, nodes
		}
	}
	return checkUnknown, nodes
}
