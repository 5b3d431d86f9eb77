package mco

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/agent/external"
)

func pluginGenerateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "generate NAME [ACTION...]", Short: "Write a working agent in Python or shell, to start from", Args: takes(1, -1),
		Example: "  mco plugin generate backup start status --language python --dir /opt/muster",
	}
	var agent external.Skeleton
	cmd.Flags().StringVar(&agent.Language, "language", "python", "the `LANGUAGE`: python or shell")
	dir := cmd.Flags().String("dir", ".", "write below this `LIBDIR`, in mcollective/agent")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		// MCollective's form is: generate agent NAME actions=a,b
		if len(args) > 1 && args[0] == "agent" {
			args = args[1:]
		}
		agent.Name, agent.Actions = args[0], []string{"echo"}
		if len(args) > 1 {
			agent.Actions = strings.Split(strings.TrimPrefix(strings.Join(args[1:], ","), "actions="), ",")
		}
		libdir, err := filepath.Abs(*dir)
		if err != nil {
			return err
		}
		program, description, err := external.WriteSkeleton(*dir, agent)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(a.stdout, `Wrote %s
Wrote %s

Put both files on a node, with "libdir = %s" in its server.cfg,
and allow your caller in its policies/%s.policy. Then try:

    mco rpc %[4]s %s message=hi
`, program, description, libdir, agent.Name, agent.Actions[0])
		return err
	}
	return cmd
}
