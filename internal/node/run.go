package node

import (
	"bytes"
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
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/data/secrets"
)

// run resolves the request's secrets and runs its action. It calls release when the
// action returns. For an action that ignores its time limit, that is after run has
// returned.
func (r *request) run(
	a *agent, action agents.Action, inputs agents.Inputs, refs map[string]secrets.Ref, release func(),
) Answer {
	req := &agents.Request{
		ID: r.ID, Caller: r.Caller, Sender: r.Sender, Collective: r.Collective, Agent: r.Agent, Action: r.Action,
		Time: r.Issued, TTL: r.Expires.Sub(r.Issued), Inputs: inputs, Stdout: io.Discard, Stderr: io.Discard,
	}
	if len(refs) > 0 {
		if err := r.resolveSecrets(req, action, refs); err != nil {
			release()
			r.dropLocks(true)
			return Answer{ResultHeader: resultOf(fmt.Errorf("not started: %w", err))}
		}
	}
	limit := a.schema.TimeLimit(action, req.Inputs)
	if err := r.holdLocks(limit); err != nil {
		release()
		return Answer{ResultHeader: resultOf(err)}
	}
	secretMask := mask.New(slices.Collect(maps.Values(req.Secrets))...)
	endOutput := func() {}
	if r.Stream {
		endOutput = r.openOutput(req, secretMask)
	}

	labelled := runner.Label(r.ctx, string(r.key))
	data, err := r.node.runAgentCode(labelled, limit, release, func(ctx context.Context) (json.RawMessage, error) {
		if r.Attachment != nil {
			req.Attachment = r.node.attachment(ctx, *r.Attachment)
		}
		return a.Run(ctx, req)
	})
	endOutput()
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
	ctx context.Context, limit time.Duration, returned func(), code func(context.Context) (json.RawMessage, error),
) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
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
	why := fmt.Sprintf("timed out after %v", limit)
	if n.actionCtx.Err() != nil {
		why = "interrupted: " + errStopping.Error()
	}
	if errors.Is(o.err, ctx.Err()) && !is[agents.LeftRunningError](o.err) {
		return o.data, errors.New(why)
	}
	return o.data, fmt.Errorf("%s: %w", why, o.err)
}
