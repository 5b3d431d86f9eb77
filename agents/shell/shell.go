// Package shell is the agent that runs commands, either while the caller waits
// or as jobs that outlive the daemon.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"example.org/muster/agents"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
)

const name = "shell"

// Factory makes the agent. Its start action runs the daemon's own executable as
// each job's supervisor, so it works only in a program built on package daemon.
func Factory() agents.Factory {
	return agents.Factory{Name: name, New: func(_ context.Context, host agents.Host) (agents.Agent, error) {
		cfg, err := config.ForAgent(name, host.Settings)
		if err != nil {
			return nil, err
		}
		dir, err := filepath.Abs(filepath.Join(cmp.Or(config.ShellStatePath.Get(cfg), host.StateDir), "jobs"))
		if err != nil {
			return nil, err
		}
		mib := config.ShellOutputMiB.Get(cfg)
		if mib >= 1024 {
			return nil, errors.New("plugin.shell.output_mib must be a whole number below 1024")
		}
		limit := mib << 20
		j := &jobs{dir: dir, keep: config.ShellKeepJobs.Get(cfg), outputLimit: int64(limit), log: host.Log}
		if _, err := j.sweep(); err != nil {
			host.Log.Warn().Err(err).Msg("Cannot clean up old shell jobs")
		}
		return agents.New(Schema(), map[string]agents.Handler{
			"run":    agents.Typed(foreground{limit}.run),
			"start":  agents.Typed(j.start),
			"status": agents.Typed(j.status),
			"list":   agents.Typed(j.list),
			"kill":   agents.Typed(j.kill),
		}), nil
	}}
}

// ending is how a command ended. ExitCode is nil while that is not known.
type ending struct {
	ExitCode  *int   `json:"exitcode"`
	Signal    string `json:"signal"`
	TimedOut  bool   `json:"timed_out"`
	Truncated bool   `json:"truncated"`
}

type runReply struct {
	output
	ending
	Success    bool  `json:"success"`
	Changed    bool  `json:"changed"`
	StdoutSize int64 `json:"stdout_size"`
	StderrSize int64 `json:"stderr_size"`
}

// foreground runs commands while the caller waits, keeping so much of each stream.
type foreground struct{ outputLimit int }

func (f foreground) run(ctx context.Context, req *agents.Request, in commandInput) (*runReply, error) {
	program, err := in.program(req.Secrets)
	if err != nil {
		return nil, err
	}
	if in.Noop {
		return &runReply{Changed: true, Success: true}, nil
	}
	// Masking comes first: the node could not find a secret that was cut at the
	// limit, or changed by being made valid UTF-8.
	secrets := mask.New(secretValues(req)...)
	stdout, stderr := &capture{live: req.Stdout, limit: f.outputLimit}, &capture{live: req.Stderr, limit: f.outputLimit}
	maskedOut, maskedErr := secrets.Writer(stdout), secrets.Writer(stderr)
	program.Stdout, program.Stderr, program.Limit = maskedOut, maskedErr, -1
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p, err := runner.Start(program)
	if err != nil {
		return nil, err
	}
	r, stopped := p.Wait(ctx)
	maskedOut.Close()
	maskedErr.Close()

	keptErr, cost := fit(stderr.text(), replyBudget/2)
	keptOut, _ := fit(stdout.text(), replyBudget-cost)
	reply := &runReply{
		output: newOutput(keptOut, keptErr),
		ending: ending{
			ExitCode: &r.ExitCode, Signal: r.Signal, TimedOut: errors.Is(stopped, runner.ErrTimeout),
			Truncated: int64(len(keptOut)) < stdout.size || int64(len(keptErr)) < stderr.size,
		},
		Success: stopped == nil && r.ExitCode == 0, Changed: true, StdoutSize: r.StdoutSize, StderrSize: r.StderrSize,
	}
	switch {
	case reply.TimedOut:
		return reply, fmt.Errorf("the command timed out after %v", program.Timeout)
	case stopped != nil:
		return reply, fmt.Errorf("the command was stopped: %w", context.Cause(ctx))
	case !reply.Success:
		return reply, errors.New("the command " + r.Ending())
	}
	return reply, nil
}
