package mco

import (
	"errors"
	"fmt"
	"maps"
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

func nrpeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "nrpe [CHECK [ARGUMENT...]]", Short: "Run monitoring checks, and exit as a monitoring plugin does",
		Long: `Run a monitoring check on each node or, with no CHECK, all that take no arguments.

Exits 2 if any is CRITICAL, else 1 if any is WARNING, else 3 if any is UNKNOWN or
could not be run, else 0.`,
		Example: "  mco nrpe check_load -C web\n  mco nrpe check_disk 20% 10% /var",
	}
	in := newInputFlags(cmd)
	in.text("wait", "timeout", "stop a check after this many `SECONDS` (default 30)")
	flags := addCallFlags(cmd)
	// Exit 1 would read as WARNING, so every failure to run ends as UNKNOWN.
	unknown := func(err error) error {
		fmt.Fprintf(a.stderr, "%s %s\n", a.stderr.paint(red, "mco:"), printable.Text(err.Error()))
		return exitCode(checkUnknown)
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return unknown(usageError(cmd, flagHint(cmd, err))) })
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateFlagGroups(); err != nil {
			return unknown(err)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		summary, err := a.runChecks(cmd, flags, in, args)
		if err == nil {
			worst, _ := tallyChecks(summary)
			return exit(int(worst))
		}
		if reason, _, _ := strings.Cut(err.Error(), "\n"); !flags.machine() && !a.stdout.terminal {
			fmt.Fprintln(a.stdout, "UNKNOWN: "+printable.Line(reason)) // Monitoring systems read only stdout.
		}
		return unknown(err)
	}
	return cmd
}

func (a *app) runChecks(cmd *cobra.Command, flags *callFlags, in inputFlags, args []string) (client.Summary, error) {
	req, name := in.request("nrpe", "runallcommands"), "all checks"
	if len(args) > 0 {
		req.Action, name = "runcommand", args[0]
		in.set("command", name)
	}
	if len(args) > 1 {
		if slices.ContainsFunc(args[1:], func(arg string) bool { return strings.Contains(arg, "!") }) {
			return client.Summary{}, errors.New("a check's argument cannot contain !, which separates them on the node")
		}
		in.set("args", strings.Join(args[1:], "!"))
	}
	if flags.given.Detach {
		return client.Summary{}, errors.New("--detach would leave no result to report; use mco rpc nrpe")
	}
	plan, err := a.prepare(cmd.Context(), flags, &req)
	if err != nil {
		return client.Summary{}, err
	}
	return a.run(cmd.Context(), flags, &req, plan, a.checksView(name, flags.display))
}

// tallyChecks counts the nodes in each state. A node whose check is not OK fails
// with the state as its message; one that gave no verdict is UNKNOWN.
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

type checkReply struct {
	State    string                `json:"state"`
	Output   string                `json:"output"`
	Commands map[string]checkReply `json:"commands"`
}

// checksView prints a plugin's status line, then what the checks said where they
// were not OK.
func (a *app) checksView(name, display string) view {
	everything := a.verbose || display != ""
	v := a.grouped(func(r client.Result) string {
		reply := decode[checkReply](r)
		if reply.Commands == nil {
			return reply.Output
		}
		var rows [][2]string
		for _, check := range slices.Sorted(maps.Keys(reply.Commands)) {
			if c := reply.Commands[check]; everything || c.State != checkOK.String() {
				rows = append(rows, [2]string{check, strings.TrimSpace(c.State + "  " + c.Output)})
			}
		}
		return labelled(rows)
	})
	add, details := v.result, v.finish
	v.noAggregates, v.noTotals = true, true
	v.result = func(r client.Result) {
		if everything || r.Outcome != client.OK {
			add(r)
		}
	}
	v.finish = func(s client.Summary) {
		worst, nodes := tallyChecks(s)
		var counts, data []string
		for state, n := range nodes {
			label := strings.ToLower(checkState(state).String())
			if data = append(data, fmt.Sprintf("%s=%d", label, n)); n > 0 {
				counts = append(counts, fmt.Sprintf("%d %s", n, label))
			}
		}
		line := fmt.Sprintf("%s: %s on %s: %s", a.stdout.paint([...]style{green, yellow, red, yellow}[worst], worst.String()),
			printable.Line(name), count(s.Targets, "node"), strings.Join(counts, ", "))
		if !a.stdout.terminal {
			line += " | " + strings.Join(data, " ")
		}
		fmt.Fprintln(a.stdout, line)
		details(s)
	}
	return v
}
