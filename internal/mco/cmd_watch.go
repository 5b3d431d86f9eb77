package mco

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

func watchCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch", Short: "Follow nodes joining and leaving, and jobs", Args: takes(0, 0),
		Long: `Prints a line as each node joins or leaves and each job starts or ends, until
Ctrl-C. An administrator sees everyone's jobs, and others their own.`,
	}
	jsonl := cmd.Flags().Bool("jsonl", false, "print each event as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		ready := func() {
			if !a.quiet {
				fmt.Fprintln(a.stderr, "Watching nodes and jobs. Ctrl-C stops.")
			}
		}
		return c.Watch(cmd.Context(), ready, func(e client.Event) {
			if !*jsonl {
				fmt.Fprintln(a.stdout, a.eventLine(e))
			} else if line, err := json.Marshal(e); err == nil {
				fmt.Fprintf(a.stdout, "%s\n", printable.JSON(line))
			}
		})
	}
	return cmd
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
