package node

import (
	"errors"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
)

// An auditOnlyError is a refusal that is audited but not answered. The caller could
// mistake an answer for the result of the original request, which may have run.
type auditOnlyError struct{ reason string }

func (e auditOnlyError) Error() string { return e.reason }

// A skippedError is answered with the outcome "skipped".
type skippedError struct{ reason string }

func (e skippedError) Error() string { return e.reason }

// errIgnored drops a broadcast that does not match this node, with no audit entry and
// no answer.
var errIgnored = errors.New("ignored")

// A timeError refuses a request that has expired or is dated in the future. The answer
// includes the node's clock.
type timeError struct{ reason string }

func (e timeError) Error() string { return e.reason }

// A deniedError is answered with the outcome "denied". Either a policy refused the
// request, or the node could not establish that it is allowed.
type deniedError struct{ reason string }

func (e deniedError) Error() string { return e.reason }

// A needsError is a denial that approvals or a reason would lift.
type needsError struct {
	deniedError
	needs protocol.Needs
}

func (e needsError) Unwrap() error { return e.deniedError }

// A spentError denies a proposed call that the node has started before.
type spentError struct{ deniedError }

func (e spentError) Unwrap() error { return e.deniedError }

// resultOf converts an error from the pipeline or an action into the caller's result.
func resultOf(err error) protocol.ResultHeader {
	if err == nil {
		return protocol.ResultHeader{Outcome: protocol.OK}
	}
	result := protocol.ResultHeader{Outcome: protocol.Failed, Status: agents.Failed, Message: clipMessage(err.Error())}
	if e, ok := errors.AsType[*agents.Error](err); ok && e.Status != agents.OK {
		result.Status = e.Status
	}
	if e, ok := errors.AsType[needsError](err); ok {
		result.Needs = &e.needs
	}
	result.Spent = is[spentError](err)
	switch {
	case is[deniedError](err), is[auditOnlyError](err):
		result.Outcome = protocol.Denied
	case is[skippedError](err):
		result.Outcome, result.Status = protocol.Skipped, agents.OtherError
	case is[timeError](err):
		result.Status, result.Clock = agents.OtherError, protocol.At(time.Now())
	}
	return result
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func clipMessage(message string) string {
	const more = "…"
	if len(message) > protocol.MaxMessage {
		return strings.ToValidUTF8(message[:protocol.MaxMessage-len(more)], "") + more
	}
	return message
}
