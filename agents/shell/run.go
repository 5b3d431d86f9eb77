package shell

import (
	"context"
	"errors"
	"fmt"

	"example.org/muster/agents"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/runner"
)

type runReply struct {
	output
	exitStatus
	Success    bool  `json:"success"`
	Changed    bool  `json:"changed"`
	StdoutSize int64 `json:"stdout_size"`
	StderrSize int64 `json:"stderr_size"`
}

// foreground runs commands while the caller waits. It keeps outputLimit bytes of each
// stream.
type foreground struct{ outputLimit int }

func (f foreground) run(ctx context.Context, req *agents.Request, in commandInput) (*runReply, error) {
	program, err := in.program(req.Secrets)
	if err != nil {
		return nil, err
	}
	if in.Noop {
		return &runReply{Changed: true, Success: true}, nil
	}
	// Secrets are masked before anything else is done to the output. The node could not
	// find one that had been cut off at the limit, or altered to make it valid UTF-8.
	secrets := mask.New(secretValues(req)...)
	stdout, stderr := &capture{live: req.Stdout, limit: f.outputLimit}, &capture{live: req.Stderr, limit: f.outputLimit}
	maskedOut, maskedErr := secrets.Writer(stdout), secrets.Writer(stderr)
	program.Stdout, program.Stderr, program.Limit = maskedOut, maskedErr, -1
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p, err := runner.Start(ctx, program)
	if err != nil {
		return nil, err
	}
	r, stopped := p.Wait(ctx)
	maskedOut.Close()
	maskedErr.Close()

	keptErr, cost := truncateToBudget(stderr.text(), replyBudget/2)
	keptOut, _ := truncateToBudget(stdout.text(), replyBudget-cost)
	reply := &runReply{
		output: newOutput(keptOut, keptErr),
		exitStatus: exitStatus{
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
