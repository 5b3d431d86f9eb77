package mco

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
)

// An app is the environment of one run of mco.
type app struct {
	stdin          *os.File
	stdout, stderr *stream // Results go to stdout, and all else to stderr.
	getenv         func(string) string

	// The flags that every command has.
	configFile        string
	verbose, quiet    bool
	yes               bool
	connectionTimeout time.Duration

	ctx      context.Context
	gentle   atomic.Bool
	stop     chan struct{}
	stopOnce sync.Once
	cleanups []func()
	cfg      *config.Config
	client   *client.Client

	warnings struct {
		sync.Mutex
		hold bool
		held []string
		seen map[string]bool
	}
}

// newApp returns the app, and a context that Ctrl-C or SIGTERM ends.
func newApp() (*app, context.Context) {
	a := &app{stdin: os.Stdin, getenv: os.Getenv, stop: make(chan struct{})}
	a.stdout, a.stderr = newStreams(os.Stdout, os.Stderr, a.getenv)
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		if a.gentle.Load() {
			a.halt()
			fmt.Fprintln(a.stderr, "\nInterrupted: finishing what has started. Press Ctrl-C again to leave at once.")
			<-signals
		}
		signal.Stop(signals) // One more kills the process, whatever it is doing.
		cancel()
	}()
	a.ctx = ctx
	return a, ctx
}

func (a *app) addFlags(flags *pflag.FlagSet) {
	defer section(flags, "General")()
	flags.StringVarP(&a.configFile, "config", "c", "", "read this `FILE` in place of client.cfg")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show every node and more detail")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "show no progress")
	flags.BoolVarP(&a.yes, "yes", "y", false, "answer yes to any question")
	flags.Var(durationFlag{&a.connectionTimeout}, "connection-timeout", "how long to try to reach a broker")
}

func (a *app) halt() { a.stopOnce.Do(func() { close(a.stop) }) }

// graceful makes the first Ctrl-C close a.stop, and only the second end the
// context. Losing a lock closes a.stop too.
func (a *app) graceful() { a.gentle.Store(true) }

// onClose has f run when mco ends, before what was added earlier.
func (a *app) onClose(f func()) { a.cleanups = append(a.cleanups, f) }

func (a *app) close() {
	for i := len(a.cleanups) - 1; i >= 0; i-- {
		a.cleanups[i]()
	}
}

// config returns the client's configuration, with its secret references unresolved.
func (a *app) config() (*config.Config, error) {
	if a.cfg == nil {
		cfg, err := config.Load(config.Options{Role: config.Client, File: a.configFile, Getenv: a.getenv})
		if err != nil {
			return nil, err
		}
		for _, warning := range cfg.Warnings() {
			a.warn(warning)
		}
		if a.cfg = cfg; !config.Color.Get(cfg) {
			a.stdout.colour.Store(false)
			a.stderr.colour.Store(false)
		}
	}
	return a.cfg, nil
}

// connect returns the one connection to the fleet. It is closed when mco ends.
func (a *app) connect(ctx context.Context) (*client.Client, error) {
	if a.client != nil {
		return a.client, nil
	}
	if _, err := a.config(); err != nil {
		return nil, err
	}
	options := client.Options{ConfigFile: a.configFile, Getenv: a.getenv, Passphrase: a.passphrase, Warn: a.warn}
	if a.connectionTimeout > 0 {
		options.Settings = map[string]string{"connection_timeout": a.connectionTimeout.String()}
	}
	c, err := client.Connect(ctx, options)
	if err != nil {
		return nil, err
	}
	a.client = c
	a.onClose(c.Close)
	return c, nil
}

// lock holds the named lock until mco ends. An empty name takes none.
func (a *app) lock(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	held, err := c.Lock(ctx, name)
	if err != nil {
		return err
	}
	a.onClose(held.Release)
	go func() {
		<-held.Lost()
		a.halt()
	}()
	return nil
}

// warn prints a warning, once. It escapes the text, and may be called concurrently.
func (a *app) warn(text string) {
	w := &a.warnings
	w.Lock()
	defer w.Unlock()
	if w.seen[text] {
		return
	}
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	w.seen[text] = true
	line := a.stderr.paint(yellow, "warning:") + " " + printable.Text(text)
	if w.hold {
		w.held = append(w.held, line)
	} else {
		fmt.Fprintln(a.stderr, line)
	}
}

// holdWarnings keeps warnings back, to be printed only if the command fails.
func (a *app) holdWarnings() {
	a.warnings.Lock()
	defer a.warnings.Unlock()
	a.warnings.hold = true
}

func (a *app) releaseWarnings() {
	a.warnings.Lock()
	defer a.warnings.Unlock()
	for _, line := range a.warnings.held {
		fmt.Fprintln(a.stderr, line)
	}
	a.warnings.held = nil
}

// interactive reports whether there is a person to ask.
func (a *app) interactive() bool { return a.stderr.terminal && term.IsTerminal(int(a.stdin.Fd())) }

// confirm asks a question and fails unless the answer is yes. With --yes, or with
// no terminal, it asks nothing.
func (a *app) confirm(ctx context.Context, question string) error {
	if a.yes || !a.interactive() {
		return nil
	}
	fmt.Fprintf(a.stderr, "%s [y/N] ", printable.Line(question))
	answer, err := whileAlive(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	if err != nil {
		fmt.Fprintln(a.stderr)
	}
	a.stderr.screen.lineEnded()
	if yes, _ := config.ParseBool(strings.TrimSpace(answer)); err != nil || !yes {
		return errors.New("not confirmed; nothing was sent")
	}
	return nil
}

// passphrase reads a secret from the terminal, even if stdin is a pipe of targets.
func (a *app) passphrase(prompt string) ([]byte, error) {
	tty := a.stdin
	if a.stderr.terminal && !a.interactive() {
		if opened, err := os.Open(terminalDevice); err == nil {
			defer opened.Close()
			tty = opened
		}
	}
	state, err := term.GetState(int(tty.Fd()))
	if err != nil || !a.stderr.terminal {
		return nil, errors.New("there is no terminal on which to ask for it")
	}
	defer term.Restore(int(tty.Fd()), state) //nolint:errcheck // This is for Ctrl-C, and nothing more can be done.
	fmt.Fprint(a.stderr, printable.Line(strings.TrimRight(prompt, ": "))+": ")
	defer fmt.Fprintln(a.stderr)
	return whileAlive(a.ctx, func() ([]byte, error) { return term.ReadPassword(int(tty.Fd())) })
}

// whileAlive returns what read does, unless ctx ends first. Reading stdin cannot
// be interrupted, so read is then left behind.
func whileAlive[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := read()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}
