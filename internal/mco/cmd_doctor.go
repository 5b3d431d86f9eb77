package mco

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
)

func newDoctorCommand(a *app) *cobra.Command {
	var opts jsonOptions
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with this client or the fleet",
		Long: `Checks the configuration, keys, file permissions, certificates, names, each
broker and the clock, then asks every node about its policies, facts and last
reload. It gives a fix for each finding, and exits 2 if it finds a problem.
On a node or a broker, run mcod doctor.`,
		Args: takes(0, 0),
		RunE: runWith(a, &opts, runDoctor),
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runDoctor(ctx context.Context, a *app, opts jsonOptions, _ []string) error {
	a.holdWarnings() // The findings repeat every warning.
	report := new(doctor.Report)
	cfg := report.Load(ctx, config.Client, a.config)
	if cfg != nil {
		report.Examine(ctx, cfg)
		loggedIn := func(f doctor.Finding) bool { return f.Check == "network" && f.Level == doctor.OK }
		if slices.ContainsFunc(report.Findings, loggedIn) {
			a.examineFleet(ctx, report)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	a.dropWarnings()
	if opts.json {
		return cmp.Or(a.printJSON(report.Findings), exit(report.ExitCode()))
	}
	styles := map[doctor.Level]style{doctor.OK: green, doctor.Warning: yellow, doctor.Problem: red}
	report.Print(a.stdout, func(level doctor.Level, text string) string { return a.stdout.paint(styles[level], text) })
	return exit(report.ExitCode())
}
