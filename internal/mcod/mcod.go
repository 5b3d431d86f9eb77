// Package mcod is the command line of the daemon.
package mcod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/config"
)

// An env holds the output streams and the flags that all commands share.
type env struct {
	// program is the name that the process was started by.
	program        string
	stdout, stderr io.Writer
	agents         []agents.Factory
	// configFile is --config, or empty.
	configFile string
	// checkOnly is --check.
	checkOnly bool
	// replacedFile is --replaces, or empty.
	replacedFile string
	// noConsole redirects console logging to the log file.
	noConsole bool
}

// An exitStatus ends the program with that status, and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command in args, whose first item is the program's name, and
// returns its exit status.
func Main(args []string, factories []agents.Factory) int {
	e := &env{program: args[0], stdout: os.Stdout, stderr: os.Stderr, agents: factories}
	root := newRoot(e)
	root.SetArgs(args[1:])
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintf(e.stderr, "mcod: %s\n", printable.Text(err.Error()))
		return 1
	}
	return 0
}

func newRoot(e *env) *cobra.Command {
	root := &cobra.Command{
		Use:   "mcod",
		Short: "Muster's node daemon, broker and lab",
		Long: `Without a command, mcod runs a node in the foreground until SIGTERM.
With broker.embedded = true it is the broker too. SIGHUP reloads the configuration.`,
		Example: `  mcod --config /etc/muster/server.cfg
  mcod lab -- mco ping`,
		Version: fmt.Sprintf("%s (commit %s)", version.Release, version.Commit()),
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return e.serve(cmd.Context(), config.Node) },

		SilenceUsage: true, SilenceErrors: true, DisableAutoGenTag: true,
	}
	root.SetOut(e.stdout)
	root.SetErr(e.stderr)
	root.SetVersionTemplate("mcod {{.Version}}\n")
	root.PersistentFlags().StringVarP(&e.configFile, "config", "c", "",
		"read `FILE` in place of server.cfg or broker.cfg")

	root.AddCommand(
		newBrokerCommand(e),
		newBundleCommand(e),
		newDoctorCommand(e, "Find what is wrong with this host's node and broker", config.Node, config.Broker),
		newInitCommand(e),
		newJoinCommand(e),
		newLabCommand(e),
		newSecretsCommand(e),
		newVersionCommand(e),
	)
	root.AddCommand(serviceCommands(e)...)
	addCheckFlag(root, e)
	addLegacyFlags(root, e)
	return root
}

// load reads a role's configuration. References to secrets are not resolved.
func (e *env) load(role config.Role, overrides map[string]string) (*config.Config, error) {
	opts := config.Options{Role: role, File: e.configFile, Overrides: overrides}
	cfg, err := config.Load(opts)
	if err != nil || !e.noConsole || config.LoggerType.Get(cfg) != "console" {
		return cfg, err
	}
	opts.Overrides = map[string]string{"logger_type": "file"}
	maps.Copy(opts.Overrides, overrides)
	return config.Load(opts)
}

// Tree returns mcod's commands for generating manuals and completions. They must
// not be run.
func Tree() *cobra.Command { return newRoot(&env{program: "mcod"}) }
