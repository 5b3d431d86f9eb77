package mco

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/agent/external"
)

type pluginGenerateOptions struct{ language, dir string }

func newPluginGenerateCommand(a *app) *cobra.Command {
	var opts pluginGenerateOptions
	cmd := &cobra.Command{
		Use:     "generate NAME [ACTION...]",
		Short:   "Write a working agent in Python or shell, to start from",
		Example: "  mco plugin generate backup start status --language python --dir /opt/muster",
		Args:    takes(1, -1),
		RunE:    runWith(a, &opts, runPluginGenerate),
	}
	cmd.Flags().StringVar(&opts.language, "language", "python", "the `LANGUAGE`: python or shell")
	cmd.Flags().StringVar(&opts.dir, "dir", ".", "write below this `LIBDIR`, in mcollective/agent")
	return cmd
}

func runPluginGenerate(_ context.Context, a *app, opts pluginGenerateOptions, args []string) error {
	// MCollective's form is accepted too: generate agent NAME actions=a,b
	if len(args) > 1 && args[0] == "agent" {
		args = args[1:]
	}
	agent := external.Skeleton{Name: args[0], Language: opts.language, Actions: []string{"echo"}}
	if len(args) > 1 {
		actions := strings.TrimPrefix(strings.Join(args[1:], ","), "actions=")
		agent.Actions = strings.Split(actions, ",")
	}
	libdir, err := filepath.Abs(opts.dir)
	if err != nil {
		return err
	}
	program, description, err := external.WriteSkeleton(opts.dir, agent)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.stdout, `Wrote %s
Wrote %s

Put both files on a node, with "libdir = %s" in its server.cfg,
and allow your caller in its policies/%s.policy. Then try:

    mco rpc %[4]s %s message=hi --all
`, program, description, libdir, agent.Name, agent.Actions[0])
	return err
}
