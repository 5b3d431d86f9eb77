package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/supervisor"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/node/journal"
)

// run resolves the request's secrets and runs its action. It calls release when the
// action returns. For an action that ignores its time limit, that is after run has
// returned.
func (r *request) run(
	a *agent, action agents.Action, inputs agents.Inputs, refs map[string]secrets.Ref, release func(),
) Answer {
	req := r.agentRequest(inputs)
	if len(refs) > 0 {
		if err := r.resolveSecrets(req, action, refs); err != nil {
			release()
			r.dropLocks(true)
			return Answer{ResultHeader: resultOf(cmp.Or(r.notStarted(), fmt.Errorf("not started: %w", err)))}
		}
	}
	r.limit = a.schema.TimeLimit(action, req.Inputs)
	if err := r.holdLocks(r.limit); err != nil {
		release()
		return Answer{ResultHeader: resultOf(cmp.Or(r.notStarted(), err))}
	}
	if err := r.notStarted(); err != nil {
		release()
		r.dropLocks(false)
		return Answer{ResultHeader: resultOf(err)}
	}
	r.started = time.Now()
	binary := r.offerBinary(req)
	answer := r.execute(req, action, release, func(ctx context.Context) (json.RawMessage, error) {
		if r.Attachment != nil {
			req.Attachment = r.node.attachment(ctx, *r.Attachment)
		}
		return a.Run(withRubyTypes(ctx, r.in), req)
	})
	answer.Binary = binary()
	return answer
}

func (r *request) agentRequest(inputs agents.Inputs) *agents.Request {
	return &agents.Request{
		ID: r.ID, Caller: r.Caller, Sender: r.Sender, Collective: r.Collective, Agent: r.Agent, Action: r.Action,
		Time: r.Issued, TTL: r.Expires.Sub(r.Issued), Inputs: inputs, Stdout: io.Discard, Stderr: io.Discard,
		OnRefuseKill: r.active.refuseKill,
	}
}

// agentCode is a call into an agent.
type agentCode func(context.Context) (json.RawMessage, error)

// execute runs an action, new or resumed, and masks its answer. If the action is left for the
// next run of the daemon, it sets r.suspended instead.
func (r *request) execute(req *agents.Request, action agents.Action, release func(), code agentCode) Answer {
	secretMask := mask.New(slices.Collect(maps.Values(req.Secrets))...)
	endOutput := func() *journal.SentOutput { return nil }
	if r.Stream {
		endOutput = r.openOutput(req, secretMask)
	}

	ctx := supervisor.WithJob(runner.Label(r.ctx, string(r.key)), r.node.command(r.key))
	ctx = context.WithValue(ctx, callerKeyKey{}, r.callerKey)
	checkpoints, ctx := r.newCheckpointer(ctx, req)
	if r.resumed != nil {
		r.node.background.Go(func() {
			if r.node.awaitJoining(ctx) {
				checkpoints.announce()
			}
		})
	}
	data, err := r.node.runAgentCodeFor(ctx, r.timeLeft(), r.limit, release, code)
	r.suspended = checkpoints.close(err)
	sent := endOutput()
	if r.suspended {
		checkpoints.suspend(sent)
		return Answer{}
	}
	r.active.noteEnd(err)
	r.dropLocksAfter(err)
	maskError := func(err error) string {
		return r.maskOf(action.Sensitive).String(secretMask.String(err.Error()))
	}
	if panicked, ok := errors.AsType[*panicError](err); ok {
		r.node.log.Error().
			Str("agent", r.Agent).
			Str("action", r.Action).
			Str("stack", panicked.stack).
			Msg(r.maskedMessage(maskError(panicked)))
	}
	data, malformed := action.Complete(bytes.TrimSpace(data))
	if err == nil && malformed != nil {
		err = agents.Errorf(agents.OtherError, "%v", malformed)
	}

	answer := Answer{ResultHeader: resultOf(err)}
	if err != nil {
		answer.Message = clipMessage(maskError(err))
	}
	if data != nil {
		answer.Data, answer.Size = truncate(secretMask.JSON(data))
	}
	return answer
}

// A panicError reports that an agent panicked.
type panicError struct{ message, stack string }

func (c *panicError) Error() string { return "the agent crashed: " + c.message }
func (c *panicError) Unwrap() error { return &agents.Error{Status: agents.OtherError} }

// These grace periods are how long the node waits for code that it has cancelled.
// After a timeout the caller is about to give up, so the wait is short. At shutdown
// there is time to end processes properly.
const (
	timeoutGrace  = 1500 * time.Millisecond
	shutdownGrace = 10 * time.Second
)

// runAgentCode runs an agent's code within a time limit, and turns a panic into an
// error. It calls returned when the code returns, even if it has stopped waiting by
// then.
func (n *Node) runAgentCode(
	ctx context.Context, limit time.Duration, returned func(), code agentCode,
) (json.RawMessage, error) {
	return n.runAgentCodeFor(ctx, limit, limit, returned, code)
}

// runAgentCodeFor is runAgentCode for code that has only some of its time limit left.
func (n *Node) runAgentCodeFor(
	ctx context.Context, left, limit time.Duration, returned func(), code agentCode,
) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	type outcome struct {
		data json.RawMessage
		err  error
	}
	done := make(chan outcome, 1)
	go func() {
		o := outcome{err: &panicError{message: "it ended its goroutine"}}
		defer func() {
			if p := recover(); p != nil {
				o = outcome{err: &panicError{fmt.Sprint(p), string(debug.Stack())}}
			}
			returned()
			done <- o
		}()
		o.data, o.err = code(ctx)
	}()

	var o outcome
	select {
	case o = <-done:
	case <-ctx.Done():
		grace := timeoutGrace
		if n.actionCtx.Err() != nil {
			grace = shutdownGrace
		} else if _, killed := killOf(ctx); killed {
			grace = killGrace
		}
		select {
		case o = <-done:
		case <-time.After(grace):
			o.err = agents.LeftRunningError{Err: errors.New("it has not stopped yet")}
			if len(done) > 0 { // A starved daemon can find both cases ready.
				o = <-done
			}
		}
	}
	if o.err == nil || ctx.Err() == nil {
		return o.data, o.err
	}
	if killed, ok := killOf(ctx); ok {
		return o.data, killed.explain(o.err)
	}
	why := fmt.Sprintf("timed out after %v", limit)
	if agents.Stopping(ctx) {
		why = "interrupted: " + errStopping.Error()
	}
	obeyed := errors.Is(o.err, ctx.Err()) || errors.Is(o.err, context.Cause(ctx))
	leftRunning := is[agents.LeftRunningError](o.err)
	err := fmt.Errorf("%s: %w", why, o.err)
	if !leftRunning && (errors.Is(o.err, ctx.Err()) || o.err.Error() == errStopping.Error()) {
		err = errors.New(why)
	}
	if agents.Stopping(ctx) && (obeyed || leftRunning) {
		err = interruptedError{err}
	}
	return o.data, err
}

// An interruptedError reports that an action had not ended when the daemon stopped.
type interruptedError struct{ error }

func (e interruptedError) Unwrap() error { return e.error }
