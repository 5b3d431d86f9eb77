// Package transport is the seam between the client, which plans a call and
// accounts for its targets, and a wire that carries it.
package transport

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
)

// A Transport reaches a fleet as one caller.
type Transport interface {
	// Caller is the id that nodes will verify.
	Caller() string
	// Begin starts a command. It does no I/O.
	Begin(Scope) Session
	Close()
}

// A Scope is what one command may ask for under one signature of the caller.
type Scope struct {
	// Actions are written "AGENT ACTION".
	Actions []string
	// Once says that the command makes a single call.
	Once bool
}

// A Session is one command's use of a transport. It is safe for concurrent use.
type Session interface {
	// Select finds the nodes that a query means, asking them if need be.
	Select(ctx context.Context, q Query) (Selection, error)
	// Open prepares a call. If it fails, no node has been sent anything.
	Open(ctx context.Context, o Order) (Exchange, error)
}

// A Query is the roster's, with what it takes to ask the nodes instead.
type Query struct {
	protocol.Query
	// Broadcast asks the nodes even if there is a roster.
	Broadcast bool
	// Wait is how long a broadcast collects answers.
	Wait time.Duration
	// Timeout bounds the wait for a node that must evaluate the filter.
	Timeout time.Duration
	TTL     time.Duration
}

// A Selection has no entry that is Awaited, and only down ones that are
// Undecided. Its entries are sorted, and have an Instance unless they are down.
type Selection struct {
	protocol.Selection
	// Unsure holds the nodes that were asked whether they match, and said
	// neither yes nor no. They are not among the entries.
	Unsure []Result
}

// An Order is a call, and what is known of its targets.
type Order struct {
	// Call lacks what the transport fills in: Scheme, Caller and Inbox.
	Call      protocol.Call
	Sensitive agents.Inputs
	// Fleet is every target's identity, sorted; Live are the connected ones.
	Fleet []string
	Live  []protocol.Target
	// Known are the outcomes that are settled before anything is sent.
	Known []protocol.JobOutcome
	// Selected is when Live was learned, and Epoch the roster's then.
	Selected time.Time
	Epoch    string

	TTL time.Duration
	// Timeout bounds the wait for each target, from when it is sent to.
	Timeout time.Duration
	// Batched says that Send may be called more than once, or Queue at all,
	// within Lifetime. Otherwise it is called once, with all of Live.
	Batched  bool
	Lifetime time.Duration
	// Record asks for a job record. Call.Detached makes it a must, as does
	// MustRecord.
	Record, MustRecord bool
	// ReadOnly lets the call start before its record is stored.
	ReadOnly bool
}

// An Exchange is one call under way. Its methods are called from one goroutine.
type Exchange interface {
	// Send sends the call to some of the order's live targets, and does not
	// wait for Events to be read. Each of them then has exactly one event with
	// a Result. If it fails, none of them was sent anything, and none has.
	Send(ctx context.Context, identities []string) error
	// Queue leaves the call with the broker for targets that are down.
	Queue(ctx context.Context, identities []string, life time.Duration) error
	// Events is never closed.
	Events() <-chan Event
	// Close ends the exchange, and adds the outcomes that no reply gave to the
	// job's record. Unless closed is set, results are still expected there.
	Close(outcomes []protocol.JobOutcome, closed bool)
}

// An Event has one of its fields set.
type Event struct {
	Result *Result
	Output *Output
	// Stop says why nothing more should be sent.
	Stop string
}

// A Result is one target's outcome.
type Result struct {
	Identity string
	Outcome  protocol.Outcome
	Status   agents.Status
	Message  string
	Data     json.RawMessage // An object, or nil.
	// Size is the true size of Data if it was cut, and otherwise 0.
	Size int64
	// Replied says that the node itself gave the outcome, after Elapsed.
	Replied bool
	Elapsed time.Duration
}

// Unanswered returns an outcome that no reply gave.
func Unanswered(identity string, outcome protocol.Outcome, reason string) Result {
	return Result{Identity: identity, Outcome: outcome, Status: agents.OtherError, Message: reason}
}

// Output is some of a running action's output.
type Output struct {
	Identity string
	Stderr   bool
	Data     []byte
}

// Doubt marks an error from Queue after which the broker may have the request
// all the same.
func Doubt(err error) error { return doubt{err} }

// IsDoubt reports whether err came from Doubt.
func IsDoubt(err error) bool {
	_, ok := errors.AsType[doubt](err)
	return ok
}

type doubt struct{ error }
