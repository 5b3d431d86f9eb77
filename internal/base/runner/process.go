package runner

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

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
	p.cmd.Dir, p.cmd.Stdin, p.cmd.WaitDelay = c.Dir, c.Stdin, drainTimeout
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
	p.stdout, err = openStream(c, c.Stdout)
	if err != nil {
		return nil, err
	}
	p.stderr, err = openStream(c, c.Stderr)
	if err != nil {
		p.stdout.discard()
		return nil, err
	}
	p.cmd.Stdout, p.cmd.Stderr = p.stdout.writeEnd, p.stderr.writeEnd
	p.group, err = launch(p.cmd)
	if err != nil {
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
func (p *Process) Wait(ctx context.Context) (Completed, error) {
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
	r := Completed{ExitCode: -1}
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
