package mco

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type watchOptions struct {
	jsonl bool
	from  string
}

func newWatchCommand(a *app) *cobra.Command {
	var opts watchOptions
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Follow nodes joining and leaving, and jobs",
		Long: `Prints a line as each node joins or leaves and each job starts or ends, until
Ctrl-C. Administrators and auditors see everyone's jobs, and others their own.
After a reconnection it goes on where it was. Each event in JSON has a position,
from which a later mco watch can go on. A "gap" stands for events that are lost.`,
		Example: "  mco watch\n  mco watch --jsonl --from 01a0d6f3c2e87b19f4a0-2",
		Args:    takes(0, 0),
		RunE:    runWith(a, &opts, runWatch),
	}
	cmd.Flags().BoolVar(&opts.jsonl, "jsonl", false, "print each event as a line of JSON")
	cmd.Flags().BoolVarP(&opts.jsonl, "json", "j", false, "the same as --jsonl")
	cmd.Flags().Var(wordFlag{&opts.from}, "from", "begin after the event with this `POSITION`, or with the oldest")
	return cmd
}

func runWatch(ctx context.Context, a *app, opts watchOptions, _ []string) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	ready := func(position client.Position) {
		from := ""
		if position != "" {
			from = " from " + printable.Line(string(position))
		}
		if !a.quiet {
			fmt.Fprintf(a.stderr, "Watching nodes and jobs%s. Ctrl-C stops.\n", from)
		}
	}
	watch := client.WatchOptions{From: client.Position(strings.TrimSpace(opts.from)), Ready: ready}
	return c.WatchWith(ctx, watch, func(e client.Event) {
		if opts.jsonl && e.Type == "gap" {
			a.warn("events may be missing: " + e.Message)
		}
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
	case "left", "cancelled", "gap":
		kind = a.stdout.paint(red, kind)
	}
	layout := time.TimeOnly
	if time.Since(e.Time) > 12*time.Hour {
		layout = time.DateTime
	}
	line := e.Time.Local().Format(layout) + "  " + kind + "  "
	j := e.Job
	switch {
	case e.Type == "gap":
		return line + printable.Line("events may be missing: "+e.Message)
	case e.Arrival == client.FirstArrival:
		return line + printable.Line(e.Identity) + " (first time)"
	case j == nil:
		return line + printable.Line(e.Identity)
	}
	noun, detail := "job", ": "+a.jobOutcomes(*j)
	if e.Type == "started" {
		detail = ": " + count(j.Targets, "target")
	}
	if j.State != "" {
		noun = "run"
	}
	if j.State != "" && e.Type == "started" {
		detail = "" // A run's nodes are not known until its steps select them.
	}
	return line + printable.Line(fmt.Sprintf("%s %s  %s %s by %s", noun, j.ID, j.Agent, j.Action, j.Caller)) + detail
}
