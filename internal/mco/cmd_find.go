package mco

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func findCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "find", Short: "List the connected nodes that match a filter", Args: takes(0, 0),
		Example: `  mco find -F os.family=Debian -C role::web
  mco find -S "processorcount>=8 and not /^postgres/"`,
	}
	flags := addSelectFlags(cmd)
	asJSON := cmd.Flags().BoolP("json", "j", false, "print a JSON array of names")
	// MCollective's find took these, and scripts pass them.
	cmd.Flags().VarP(durationFlag{new(time.Duration)}, "timeout", "t", "")
	cmd.Flags().Bool("no-progress", false, "")
	cmd.Flags().Bool("sort", false, "")
	for _, name := range []string{"timeout", "no-progress", "sort"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		sel, err := a.selection(ctx, flags)
		if err != nil {
			return err
		}
		c, err := a.connect(ctx)
		if err != nil {
			return err
		}
		found, err := c.Find(ctx, sel)
		if err != nil {
			return err
		}
		for _, r := range found.Unsure {
			a.warn(fmt.Sprintf("%s could not say whether it matches (%s): %s", r.Sender, r.Outcome, r.Message))
		}
		if len(found.Down) > 0 && !a.quiet && (a.stderr.terminal || a.verbose) {
			a.warn(fmt.Sprintf("left out %s: %s", count(len(found.Down), "down node"), someOf(found.Down)))
		}
		switch {
		case len(found.Nodes) == 0:
			return errors.New("no connected node matched")
		case *asJSON:
			return a.printJSON(found.Nodes)
		}
		_, err = fmt.Fprintln(a.stdout, strings.Join(found.Nodes, "\n"))
		return err
	}
	return cmd
}
