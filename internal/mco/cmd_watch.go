package mco

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type watchOptions struct{ jsonl bool }

func newWatchCommand(a *app) *cobra.Command {
	var opts watchOptions
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Follow nodes joining and leaving, and jobs",
		Long: `Prints a line as each node joins or leaves and each job starts or ends, until
Ctrl-C. An administrator sees everyone's jobs, and others their own.`,
		Args: takes(0, 0),
		RunE: runWith(a, &opts, runWatch),
	}
	cmd.Flags().BoolVar(&opts.jsonl, "jsonl", false, "print each event as a line of JSON")
	return cmd
}

func runWatch(ctx context.Context, a *app, opts watchOptions, _ []string) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	ready := func() {
		if !a.quiet {
			fmt.Fprintln(a.stderr, "Watching nodes and jobs. Ctrl-C stops.")
		}
	}
	return c.Watch(ctx, ready, func(e client.Event) {
		if !opts.jsonl {
			fmt.Fprintln(a.stdout, a.eventLine(e))
		} else if line, err := json.Marshal(e); err == nil {
			fmt.Fprintf(a.stdout, "%s\n", printable.JSON(line))
		}
	})
}

func (a *app) eventLine(e client.Event) string {
	kind := fmt.Sprintf("%-9s", printable.Line(e.Type))
	switch e.Type {
	case "joined":
		kind = a.stdout.paint(green, kind)
	case "left", "cancelled":
		kind = a.stdout.paint(red, kind)
	}
	line := e.Time.Local().Format(time.TimeOnly) + "  " + kind + "  "
	j := e.Job
	if j == nil {
		return line + printable.Line(e.Identity)
	}
	line += printable.Line(fmt.Sprintf("job %s  %s %s by %s: ", j.ID, j.Agent, j.Action, j.Caller))
	if e.Type == "started" {
		return line + count(j.Targets, "target")
	}
	return line + a.jobOutcomes(*j)
}
