package mcod

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
)

func addCheckFlag(cmd *cobra.Command, e *env) {
	const usage = "validate the configuration, keys and policies, and start nothing"
	cmd.Flags().BoolVar(&e.checkOnly, "check", false, usage)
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
	return nil
}
