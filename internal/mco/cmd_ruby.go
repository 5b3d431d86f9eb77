package mco

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/ruby"
	"example.org/muster/internal/legacy/rubyclient"
)

func newRubyCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "ruby SCRIPT [ARGUMENT...]",
		Short:   "Run a Ruby script that uses MCollective's rpcclient",
		Example: "  mco ruby report.rb -F role=web\n  mco ruby --all nightly.rb",
		Args:    takes(1, -1),
		RunE: func(_ *cobra.Command, args []string) error {
			cfg, err := a.quietConfig(a.configFile)
			if _, missing := errors.AsType[*config.NotFoundError](err); missing && a.configFile == "" {
				cfg, err = config.Of(config.Client, ".", nil) // The script may name a file of its own.
			}
			if err != nil {
				return err
			}
			return a.runRuby(cfg, a.configFile, func(dir string) []string { return rubyclient.ScriptArgs(dir, all, args) })
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVar(&all, "all", false, "let the script's calls that have no filter change every node")
	return cmd
}

// quietConfig loads a client's configuration without printing its warnings, which the Ruby library
// has mco print once.
func (a *app) quietConfig(file string) (*config.Config, error) {
	return config.Load(config.Options{Role: config.Client, File: file, Getenv: a.getenv})
}

// runRuby runs Ruby on mco's own streams, and returns its exit status as an [exitCode]. args is given
// the folder of the client library. configFile, if it is set, becomes the library's default.
func (a *app) runRuby(cfg *config.Config, configFile string, args func(dir string) []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := rubyclient.Unpack()
	if err != nil {
		return fmt.Errorf("unpacking the Ruby client library: %w", err)
	}
	defer os.RemoveAll(dir)

	cmd := exec.Command(ruby.Interpreter(cfg), args(dir)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout.file, a.stderr.file
	cmd.Env = append(os.Environ(), "MUSTER_MCO="+self)
	if configFile != "" {
		path, err := filepath.Abs(configFile)
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "MCO_CONFIG="+path)
	}
	signals := a.takeOverSignals()
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("this needs Ruby; install it, or set legacy.ruby: %w", err)
	}
	a.stdout.written.Store(true) // The output is Ruby's, so mco adds no empty JSON array after a failure.
	code, err := runner.AwaitForeground(cmd, signals)
	if err != nil {
		return err
	}
	return exit(code)
}

// takeOverSignals replaces mco's own handling of the signals that end it. It returns those that Ruby
// must be sent, which leaves out the Ctrl-C that a terminal sends to both.
func (a *app) takeOverSignals() chan os.Signal {
	passed := []os.Signal{syscall.SIGQUIT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it.
		passed = append(passed, syscall.SIGHUP)
	}
	signal.Reset(append(passed, os.Interrupt)...)
	if a.stderr.terminal {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	} else {
		passed = append(passed, os.Interrupt)
	}
	signals := make(chan os.Signal, len(passed))
	signal.Notify(signals, passed...)
	return signals
}
