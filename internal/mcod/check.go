package mcod

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
)

func addCheckFlag(cmd *cobra.Command, e *env) {
	const usage = "validate the configuration, keys and policies, and start nothing"
	cmd.Flags().BoolVar(&e.checkOnly, "check", false, usage)
	cmd.Flags().StringVar(&e.replacedFile, "replaces", "",
		"with --check, say whether the change from the configuration in `FILE` needs a restart")
}

// check implements --check. It prints only what is wrong, and exits 1 on a problem.
func (e *env) check(ctx context.Context, role config.Role) error {
	var report doctor.Report
	cfg := e.loadForDoctor(ctx, &report, role)
	if cfg != nil {
		report.Validate(cfg)
	}
	for _, f := range report.Findings {
		if f.Level != doctor.OK {
			fmt.Fprintf(e.stderr, "%s: %s\n  fix: %s\n", f.Level, printable.Text(f.Message), printable.Text(f.Fix))
		}
	}
	if report.Count(doctor.Problem) > 0 {
		return exitStatus(1)
	}
	fmt.Fprintf(e.stdout, "%s is valid for a %s.\n", printable.Line(cfg.File()), role)
	if e.replacedFile == "" {
		return nil
	}
	return e.printRestartNeed(role)
}

// printRestartNeed implements --replaces. Puppet's module reads what it prints. References
// to secrets are compared as they are written.
func (e *env) printRestartNeed(role config.Role) error {
	next, err := e.load(role, nil)
	if err != nil {
		return err
	}
	old, err := config.Load(config.Options{Role: role, File: e.replacedFile})
	if err != nil {
		fmt.Fprintf(e.stdout, "A restart is needed, because %s is missing or invalid.\n", printable.Line(e.replacedFile))
	} else if keys := old.AwaitingRestart(next); len(keys) > 0 {
		fmt.Fprintf(e.stdout, "A restart is needed for %s.\n", strings.Join(keys, ", "))
	} else {
		fmt.Fprintln(e.stdout, "A reload is enough.")
	}
	return nil
}
