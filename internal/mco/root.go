package mco

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/version"
)

// Tree returns mco's commands for generating documentation. They cannot be run.
func Tree() *cobra.Command { return newRootCommand(&app{}) }

// newRootCommand returns mco with all its commands, grouped by task as the help lists them.
func newRootCommand(a *app) *cobra.Command {
	root := parent("mco", "Run actions on a fleet, and report an outcome for every node")
	root.Example = `  mco ping
  mco find -F os.family=Debian
  mco rpc service status service=nginx -C role::web`
	addGroup := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
		}
		root.AddCommand(commands...)
	}
	addGroup("inspect", "Inspect the fleet",
		newDataCommand(a),
		newDiffCommand(a),
		newFactsCommand(a),
		newFindCommand(a),
		newInventoryCommand(a),
		newNodesCommand(a),
		newPingCommand(a),
		newUICommand(a),
	)
	addGroup("run", "Run commands and follow jobs",
		newJobsCommand(a),
		newLockCommand(a),
		newPlaybookCommand(a),
		newRPCCommand(a),
		newRubyCommand(a),
		newShellCommand(a),
		newTaskCommand(a),
	)
	addGroup("manage", "Manage hosts",
		newFileCommand(a),
		newFilemgrCommand(a),
		newFirewallCommand(a),
		newIptablesCommand(a),
		newPackageCommand(a),
		newProcessCommand(a),
		newPuppetCommand(a),
		newServiceCommand(a),
		newSystemCommand(a),
	)
	addGroup("monitor", "Monitor and troubleshoot",
		newAuditCommand(a),
		newDoctorCommand(a),
		newNettestCommand(a),
		newNRPECommand(a),
		newWatchCommand(a),
	)
	addGroup("access", "Control access",
		newApprovalsCommand(a),
		newBundleCommand(a),
		newCertCommand(a),
		newPolicyCommand(a),
		newTokenCommand(a),
	)
	addGroup("setup", "Set up and extend",
		newCompletionCommand(a),
		newConfigCommand(a),
		newInitCommand(a),
		newMigrateCommand(a),
		newPluginCommand(a),
		newVersionCommand(a),
	)
	root.SetHelpCommandGroupID("setup")
	root.AddCommand(newRubyBridgeCommand(a))

	root.Version = version.Release
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		a.readReason(cmd, args)
		return a.readPropose(cmd)
	}
	root.SetFlagErrorFunc(flagError)
	root.SetUsageFunc(printUsage)
	a.addFlags(root.PersistentFlags())
	root.InitDefaultVersionFlag()
	return root
}

// parent returns a command that only holds subcommands. Without arguments it prints its help, and
// with an unknown subcommand it fails.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ArbitraryArgs,
		// After a mistyped subcommand, the error should name the subcommand and not its flags.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(cmd.ErrOrStderr())
				return errors.Join(cmd.Help(), exitCode(1))
			}
			var names []string
			for _, child := range cmd.Commands() {
				if !child.Hidden {
					names = append(names, child.Name())
				}
			}
			return usageError(fmt.Errorf("unknown command %q%s", args[0], suggest.Hint(args[0], names)))
		},
	}
	cmd.AddCommand(children...)
	return cmd
}

// runWith adapts a command's run function to cobra. The options are read when the command runs,
// after its flags have been parsed into them.
func runWith[Options any](
	a *app, opts *Options, run func(ctx context.Context, a *app, opts Options, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), a, *opts, args) }
}
