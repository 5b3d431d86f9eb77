package mco

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
)

// An app holds what all commands share during one run of mco: the streams, the general flags, the
// configuration and the connection.
type app struct {
	stdin          *os.File
	stdout, stderr *stream  // Results go to stdout, and everything else to stderr.
	stdoutMarked   bool     // Another mco that reads stdout can tell that it is mco's.
	csvColumns     []string // The columns of the CSV that stdout has so far.
	getenv         func(string) string
	args           []string // args is the command line, flags included.

	// The flags that every command has.
	configFile        string
	verbose, quiet    bool
	yes               bool
	connectionTimeout time.Duration

	reason string // reason is the --reason of a command that calls nodes.
	// proposing is set by --propose. underProposal is the id of the proposal that is being run.
	proposing     bool
	underProposal string

	ctx          context.Context
	gracefulStop atomic.Bool
	// onInterrupt, if set, is taken and run by the first Ctrl-C, which then stops gracefully.
	onInterrupt atomic.Pointer[func()]
	stop        chan struct{}
	stopOnce    sync.Once
	cleanups    []func()
	cfg         *config.Config
	client      *client.Client
	enrolment   *enrol.Admin

	warnings struct {
		sync.Mutex
		hold bool
		held []string
		seen map[string]bool
	}
}

// newApp returns the app, and a context that is cancelled by Ctrl-C or anything that acts as it.
func newApp() (*app, context.Context) {
	a := &app{stdin: os.Stdin, getenv: os.Getenv, stop: make(chan struct{})}
	a.stdout, a.stderr = newStreams(os.Stdout, os.Stderr, a.getenv)
	a.stdoutMarked = markPipe(os.Stdout)
	ctx, cancel := context.WithCancel(context.Background())
	a.handleSignals(cancel)
	a.ctx = ctx
	return a, ctx
}

func (a *app) addFlags(flags *pflag.FlagSet) {
	defer section(flags, "General")()
	flags.StringVarP(&a.configFile, "config", "c", "", "read this `FILE` in place of client.cfg")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show every node and more detail")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "show no progress")
	flags.BoolVarP(&a.yes, "yes", "y", false, "answer yes to questions; it does not stand in for --all")
	flags.Var(durationFlag{&a.connectionTimeout}, "connection-timeout", "how long to try to reach a broker")
}

// requestStop closes a.stop, which tells a rollout to send no more requests. It is called on the
// first Ctrl-C of a graceful stop, and when a lock is lost.
func (a *app) requestStop() { a.stopOnce.Do(func() { close(a.stop) }) }

// enableGracefulStop makes the first Ctrl-C only close a.stop, so that running requests can finish.
// The second Ctrl-C cancels the context.
func (a *app) enableGracefulStop() { a.gracefulStop.Store(true) }

// onClose registers f to run when mco ends. The functions run in reverse order.
func (a *app) onClose(f func()) { a.cleanups = append(a.cleanups, f) }

func (a *app) close() {
	for i := len(a.cleanups) - 1; i >= 0; i-- {
		a.cleanups[i]()
	}
}

// config loads the client's configuration, once. Its secret references stay unresolved
// until mco connects.
func (a *app) config() (*config.Config, error) {
	if a.cfg == nil {
		options := config.Options{Role: config.Client, File: a.configFile, Getenv: a.getenv}
		if a.connectionTimeout > 0 {
			options.Overrides = map[string]string{config.ConnectionTimeout.Name(): a.connectionTimeout.String()}
		}
		cfg, err := config.Load(options)
		if err != nil {
			return nil, err
		}
		for _, warning := range cfg.Warnings() {
			a.warn(warning)
		}
		a.cfg = cfg
		if !config.Color.Get(cfg) {
			a.stdout.colour.Store(false)
			a.stderr.colour.Store(false)
		}
	}
	return a.cfg, nil
}
