// Package runner is the one way in which a node runs other programs. Arguments
// never pass through a shell, stdin is empty, the output kept is bounded, and
// stopping a program stops all that it started: its process group on Unix, its
// job object on Windows.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	// DefaultLimit is how much of each stream a [Result] keeps.
	DefaultLimit = 4 << 20
	// DefaultGrace is the time between TERM and KILL.
	DefaultGrace = 3 * time.Second
)

// ErrTimeout reports that a program outran its [Command.Timeout].
var ErrTimeout = errors.New("timed out")

// A Command describes one run of a program.
type Command struct {
	// Path is the program: a path, or a name for [Find].
	Path string
	Args []string
	// CommandLine replaces Args on Windows, for programs such as cmd.exe that
	// split their command line by rules of their own. It includes the program.
	CommandLine string

	// User is the name or number of the account to run as, with its groups and
	// home. Empty is this process's own. Windows refuses any other.
	User string
	// Dir is the working directory. Empty is this process's own.
	Dir string
	// Env holds NAME=value settings. They add to the few variables that every
	// program needs (search path, home, locale, proxies). The rest of this
	// process's environment may hold credentials, and is passed on only if
	// InheritEnv is set.
	Env        []string
	InheritEnv bool
	// Stdin is the program's input. Nil is empty.
	Stdin io.Reader

	// Stdout and Stderr, if set, receive all output as it comes. Each is
	// written from a goroutine of its own, never after Wait has returned, and
	// is dropped at its first error.
	Stdout, Stderr io.Writer
	// Limit is how many bytes of each stream the Result keeps: zero for
	// DefaultLimit, negative for none.
	Limit int
	// Spool collects output through temporary files instead of pipes, so that
	// the program and any daemon that it starts can go on writing after this
	// process has exited.
	Spool bool

	// Timeout, if positive, stops the program after that long.
	Timeout time.Duration
	// Grace replaces DefaultGrace.
	Grace time.Duration
}

// A Result is what a program did.
type Result struct {
	// Stdout and Stderr are the first bytes of each stream, and StdoutSize and
	// StderrSize how many there were in all.
	Stdout, Stderr         []byte
	StdoutSize, StderrSize int64
	// ExitCode is the exit status; after a signal, 128 plus its number; and -1
	// for a program that did not start or could not be ended.
	ExitCode int
	// Signal names the signal that ended the program, such as "TERM", or is "".
	Signal string
}

// Truncated reports whether any output was past the limit.
func (r Result) Truncated() bool {
	return r.StdoutSize > int64(len(r.Stdout)) || r.StderrSize > int64(len(r.Stderr))
}

// Err is nil after exit status 0. Otherwise it says how the program ended and
// quotes its last words, from stderr or else from stdout.
func (r Result) Err() error {
	if r.ExitCode == 0 {
		return nil
	}
	if words := cmp.Or(lastWords(r.Stderr), lastWords(r.Stdout)); words != "" {
		return fmt.Errorf("%s: %s", r.Ending(), words)
	}
	return errors.New(r.Ending())
}

// Ending says how the program ended, as in "exited with status 3".
func (r Result) Ending() string {
	if r.Signal != "" {
		return "was ended by signal " + r.Signal
	}
	return fmt.Sprintf("exited with status %d", r.ExitCode)
}

// lastWords returns whole lines only, since a secret cut in two escapes masking.
func lastWords(output []byte) string {
	const mostLines, mostBytes = 3, 2000
	lines := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' || r == '\r' })
	first, size := len(lines), 0
	for first > 0 && len(lines)-first < mostLines && size+len(lines[first-1]) <= mostBytes {
		first--
		size += len(lines[first])
	}
	return strings.TrimSpace(strings.Join(lines[first:], "; "))
}

// Run runs a program to its end. A non-zero exit is not an error: see
// [Result.Err]. The error says that the program could not start, or that it was
// stopped, in which case it wraps [ErrTimeout] or ctx's cause and the Result
// holds the output so far.
func Run(ctx context.Context, c Command) (Result, error) {
	if ctx.Err() != nil {
		return Result{ExitCode: -1}, context.Cause(ctx)
	}
	p, err := Start(c)
	if err != nil {
		return Result{ExitCode: -1}, err
	}
	return p.Wait(ctx)
}

// Output runs a program that is expected to succeed and returns its stdout. A
// non-zero exit is an error, and so is stdout past the limit.
func Output(ctx context.Context, c Command) ([]byte, error) {
	r, err := Run(ctx, c)
	switch name := filepath.Base(c.Path); {
	case err != nil:
	case r.ExitCode != 0:
		err = fmt.Errorf("%s %w", name, r.Err())
	case c.Limit >= 0 && r.StdoutSize > int64(len(r.Stdout)):
		err = fmt.Errorf("%s printed %d bytes, more than the limit of %d", name, r.StdoutSize, len(r.Stdout))
	}
	return r.Stdout, err
}

// A Process is a started program. Its Wait must be called, once.
type Process struct {
	command        Command
	cmd            *exec.Cmd
	group          group
	exited         chan struct{}
	stdout, stderr *stream
}

// Check reports what would keep a program from starting, as far as that can be
// known without starting it: a missing file, directory or user.
func Check(c Command) error {
	_, err := prepare(c)
	return err
}

func prepare(c Command) (*Process, error) {
	path, err := Find(c.Path)
	if err != nil {
		return nil, err
	}
	p := &Process{command: c, cmd: exec.Command(path, c.Args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdin, p.cmd.WaitDelay = c.Dir, c.Stdin, linger
	if err := checkDir(c.Dir); err != nil {
		return nil, err
	}
	identity, err := configure(p.cmd, c)
	if err != nil {
		return nil, err
	}
	p.cmd.Env = environment(c, identity)
	return p, nil
}

// Start starts a program.
func Start(c Command) (*Process, error) {
	p, err := prepare(c)
	if err != nil {
		return nil, err
	}
	if p.stdout, err = openStream(c, c.Stdout); err != nil {
		return nil, err
	}
	if p.stderr, err = openStream(c, c.Stderr); err != nil {
		p.stdout.discard()
		return nil, err
	}
	p.cmd.Stdout, p.cmd.Stderr = p.stdout.writeEnd, p.stderr.writeEnd
	if p.group, err = launch(p.cmd); err != nil {
		p.stdout.discard()
		p.stderr.discard()
		return nil, fmt.Errorf("starting %s: %w", filepath.Base(c.Path), err)
	}
	go p.stdout.collect(p.exited)
	go p.stderr.collect(p.exited)
	go func() {
		_ = p.cmd.Wait() // ProcessState holds all that matters.
		close(p.exited)
	}()
	return p, nil
}

// PID returns the program's process id, which on Unix is its group's id too.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Wait waits for the program, or stops it and all that it started when ctx ends
// or the timeout passes. Its results are those of [Run]. What a program leaves
// in the background when it exits by itself goes on running.
func (p *Process) Wait(ctx context.Context) (Result, error) {
	defer p.group.release()
	if limit := p.command.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w after %v", ErrTimeout, limit))
		defer cancel()
	}
	var stopped error
	select {
	case <-p.exited:
	case <-ctx.Done():
		stopped = fmt.Errorf("%s was stopped: %w", filepath.Base(p.command.Path), context.Cause(ctx))
		p.group.stop(cmp.Or(p.command.Grace, DefaultGrace))
	}
	r := Result{ExitCode: -1}
	select {
	case <-p.exited:
		r.ExitCode, r.Signal = exitStatus(p.cmd.ProcessState)
		<-p.stdout.done
		<-p.stderr.done
	case <-time.After(DefaultGrace):
		// Not even KILL ends a process that is stuck on a dead disk or mount.
	}
	r.Stdout, r.StdoutSize = p.stdout.finish()
	r.Stderr, r.StderrSize = p.stderr.finish()
	return r, stopped
}
