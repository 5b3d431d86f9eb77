package mco

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/version"
)

// Tree returns mco's commands for generating documentation. They cannot be run.
func Tree() *cobra.Command { return newRootCommand(&app{}, "") }

// newRootCommand returns mco with the commands that a command line with this first word can need.
func newRootCommand(a *app, firstWord string) *cobra.Command {
	root := parent("mco", "Run actions on a fleet, and report an outcome for every node")
	root.Example = `  mco ping
  mco find -F os.family=Debian
  mco rpc service status service=nginx -C role::web`
	addCommands(root, a, firstWord)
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

// A commandGroup is a heading of mco's help, with the constructors of its commands by their names.
type commandGroup struct {
	id, title string
	commands  commandsByName
}

type commandsByName = map[string]func(*app) *cobra.Command

func commandGroups() []commandGroup {
	return []commandGroup{
		{"inspect", "Inspect the fleet", commandsByName{
			"data":      newDataCommand,
			"diff":      newDiffCommand,
			"facts":     newFactsCommand,
			"find":      newFindCommand,
			"inventory": newInventoryCommand,
			"nodes":     newNodesCommand,
			"ping":      newPingCommand,
			"ui":        newUICommand,
		}},
		{"run", "Run commands and follow jobs", commandsByName{
			"jobs":     newJobsCommand,
			"lock":     newLockCommand,
			"playbook": newPlaybookCommand,
			"rpc":      newRPCCommand,
			"ruby":     newRubyCommand,
			"shell":    newShellCommand,
			"task":     newTaskCommand,
		}},
		{"manage", "Manage hosts", commandsByName{
			"file":     newFileCommand,
			"filemgr":  newFilemgrCommand,
			"firewall": newFirewallCommand,
			"iptables": newIptablesCommand,
			"package":  newPackageCommand,
			"process":  newProcessCommand,
			"puppet":   newPuppetCommand,
			"service":  newServiceCommand,
			"system":   newSystemCommand,
		}},
		{"monitor", "Monitor and troubleshoot", commandsByName{
			"audit":   newAuditCommand,
			"doctor":  newDoctorCommand,
			"nettest": newNettestCommand,
			"nrpe":    newNRPECommand,
			"watch":   newWatchCommand,
		}},
		{"access", "Control access", commandsByName{
			"approvals": newApprovalsCommand,
			"bundle":    newBundleCommand,
			"cert":      newCertCommand,
			"policy":    newPolicyCommand,
			"token":     newTokenCommand,
		}},
		{"setup", "Set up and extend", commandsByName{
			"completion": newCompletionCommand,
			"config":     newConfigCommand,
			"init":       newInitCommand,
			"migrate":    newMigrateCommand,
			"plugin":     newPluginCommand,
			"version":    newVersionCommand,
		}},
	}
}

// addCommands gives root the command of the given name, or every command if there is none of that
// name. Declaring the flags of all the others would more than double the time that mco takes to start.
func addCommands(root *cobra.Command, a *app, name string) {
	groups := commandGroups()
	known := slices.ContainsFunc(groups, func(g commandGroup) bool { return g.commands[name] != nil })
	alone := known && name != "completion" // That command lists the others.
	for _, g := range groups {
		root.AddGroup(&cobra.Group{ID: g.id, Title: g.title})
		for other, newCommand := range g.commands {
			if !alone || other == name {
				cmd := newCommand(a)
				cmd.GroupID = g.id
				root.AddCommand(cmd)
			}
		}
	}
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
