// Package mco is the mco command. Each commands_*.go file returns the commands of
// one area, built from a small kit:
//
//   - [app] is the environment: streams, configuration, the connection, prompts.
//   - [selectFlags], [outputFlags] and [callFlags] are the shared flags.
//   - [app.call] runs one action and prints its account through a [view].
//   - [report] is the printing half of that, for results from anywhere else.
//
// A command returns nil, an error to print (exit 1), or an [exitCode]. Text from
// a node goes through package printable before it is printed.
package mco

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/version"
)

// An exitCode ends mco with that status, and prints nothing.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// exit returns the error that ends mco with code, which is nil for 0.
func exit(code int) error {
	if code == 0 {
		return nil
	}
	return exitCode(code)
}

const exitLocked = 4

// Main runs mco with these arguments, and returns its exit code.
func Main(args []string) int {
	a, ctx := newApp()
	defer a.close()
	var name string
	if len(args) > 0 {
		name = args[0]
	}
	root := newRoot(a, name)
	root.SetArgs(args)
	cmd, _, err := root.Find(args)
	if err == nil {
		err = prepareFlags(cmd, a.getenv)
	}
	if err == nil {
		_, err = root.ExecuteContextC(ctx)
	}
	if err == nil {
		return 0
	}
	a.releaseWarnings()
	code, quiet := errors.AsType[exitCode](err)
	if !quiet {
		if code = 1; ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = errors.New("interrupted")
		}
		if _, locked := errors.AsType[*client.LockedError](err); locked {
			code = exitLocked
		}
		fmt.Fprintf(a.stderr, "%s %s\n", a.stderr.paint(red, "mco:"), printable.Text(err.Error()))
	}
	if !a.stdout.used() && wantsJSON(cmd, args) {
		fmt.Fprintln(a.stdout, "[]")
	}
	return int(code)
}

// wantsJSON also looks at the arguments, since parsing stops at a bad flag.
func wantsJSON(cmd *cobra.Command, args []string) bool {
	if on, err := cmd.Flags().GetBool("json"); err == nil && on {
		return true
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json") || slices.Contains(args, "-j")
}

// commands builds the areas' commands until it has the one named. Declaring all
// their flags would take longer than the rest of mco's start.
func commands(a *app, name string) (built []*cobra.Command) {
	for _, area := range []func(*app) []*cobra.Command{
		func(a *app) []*cobra.Command { return []*cobra.Command{versionCommand(a)} },
		coreCommands, infoCommands, systemCommands, servicesCommands, dataCommands,
		jobsCommands, playbookCommands, trustCommands, opsCommands, legacyCommands,
	} {
		built = append(built, area(a)...)
		// Completion describes the others.
		if name != "completion" && slices.ContainsFunc(built, func(cmd *cobra.Command) bool { return cmd.Name() == name }) {
			break
		}
	}
	return built
}

// newRoot returns the tree of commands, of which only the one named must be there.
func newRoot(a *app, name string) *cobra.Command {
	root := parent("mco", "Run actions on a fleet, and account for every node", commands(a, name)...)
	root.Example = `  mco ping
  mco find -F os.family=Debian
  mco rpc service status service=nginx -C role::web`
	root.Version = version.Release
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, flagHint(cmd, err)) })
	root.SetUsageFunc(printUsage)
	a.addFlags(root.PersistentFlags())
	root.InitDefaultVersionFlag()
	return root
}

// parent returns a command that only holds others. Alone it prints its help, and
// with an unknown name it fails.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ArbitraryArgs,
		// An unknown command is the more useful complaint than its flags.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(cmd.ErrOrStderr())
				return errors.Join(cmd.Help(), exitCode(1))
			}
			var names []string
			for _, child := range cmd.Commands() {
				names = append(names, child.Name())
			}
			return usageError(cmd, fmt.Errorf("unknown command %q%s", args[0], suggest.Hint(args[0], names)))
		},
	}
	cmd.AddCommand(children...)
	return cmd
}

// coreCommands returns rpc, ping and find.
func coreCommands(a *app) []*cobra.Command {
	return []*cobra.Command{rpcCommand(a), pingCommand(a), findCommand(a)}
}

// infoCommands returns the commands for looking at the fleet and at mco itself.
func infoCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		factsCommand(a), inventoryCommand(a), nodesCommand(a), completionCommand(a),
		parent("plugin", "Describe and write agents", pluginDocCommand(a), pluginGenerateCommand(a)),
		parent("config", "Look at the configuration", configShowCommand(a)),
		parent("policy", "Check policy files", policyCheckCommand(a)),
	}
}

// opsCommands returns the commands for operating a fleet.
func opsCommands(a *app) []*cobra.Command { return []*cobra.Command{watchCommand(a), doctorCommand(a)} }

// servicesCommands returns the commands for the nettest, nrpe, puppet and firewall agents.
func servicesCommands(a *app) []*cobra.Command {
	return []*cobra.Command{nettestCommand(a), nrpeCommand(a), puppetCommand(a), firewallCommand(a), iptablesCommand(a)}
}

// systemCommands returns the commands for the shell, service, package, file and process agents.
func systemCommands(a *app) []*cobra.Command {
	return []*cobra.Command{shellCommand(a), serviceCommand(a), packageCommand(a), filemgrCommand(a), fileCommand(a), processCommand(a)}
}

// trustCommands returns the commands for certificates and join tokens.
func trustCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		parent("token", "Make and manage the tokens that nodes join with", tokenCreateCommand(a), tokenListCommand(a), tokenDeleteCommand(a)),
		parent("cert", "Add operators, and list and revoke certificates",
			certListCommand(a), certRequestCommand(a), certIssueCommand(a), certRenewCommand(a), certRevokeCommand(a)),
	}
}

// Tree returns mco's commands, to be described and not run.
func Tree() *cobra.Command { return newRoot(&app{}, "") }
