// Package transport defines the interfaces between package client, which plans a call and
// tracks its targets, and the code that talks to the fleet. Package caller implements them
// on NATS, and package legacy on MCollective's middleware.
package transport

import (
	"context"
	"encoding/json"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// A Transport is a connection to a fleet as one caller.
type Transport interface {
	// Caller returns the caller id that nodes will verify.
	Caller() string
	// Begin starts a session. It does no I/O.
	Begin(Scope) Session
	// Broker returns the broker's services, or an error if this transport has none.
	Broker() (Broker, error)
	Close()
}

// A Scope lists what one command may call under one signature of the caller.
type Scope struct {
	// Actions are written "AGENT ACTION".
	Actions []string
	// Once is true if the command makes a single call.
	Once bool
}

// A Session is one command's use of a transport. It is safe for concurrent use.
type Session interface {
	// Select finds the nodes that match a query. It asks the nodes if the roster cannot tell.
	Select(ctx context.Context, q Query) (Matches, error)
	// Open prepares a call. If it fails, nothing has been sent to any node.
	Open(ctx context.Context, spec CallSpec) (Exchange, error)
}

// A Query is a roster query, with the settings for asking the nodes instead.
type Query struct {
	protocol.Query
	// ForCall is true if the selected nodes will be sent a call, and so will test the filter again.
	ForCall bool
	// Broadcast asks the nodes even if there is a roster.
	Broadcast bool
	// Wait is how long a broadcast collects answers.
	Wait time.Duration
	// Timeout limits the wait for a node that must evaluate the filter.
	Timeout time.Duration
	TTL     time.Duration
}

// Matches is the answer to a Query. Its entries are sorted, and each has an Instance unless
// the node is down. No entry is Awaited, and only those of down nodes can be Undecided.
type Matches struct {
	protocol.RosterAnswer
	// Unsure holds the nodes that were asked whether they match, and said neither yes nor
	// no. They are not among the entries.
	Unsure []TargetResult
}

// A CallSpec is a call, its targets, and how to send and record it.
type CallSpec struct {
	// Call lacks Scheme, Caller and Inbox, which the transport fills in.
	Call protocol.Call
	// Sensitive holds the inputs that must not be stored. They are not in Call.
	Sensitive agents.Inputs
	// Salt and Proposed are the Salt and the Nodes of a [protocol.ApprovedCall], if Call has a Proposal.
	Salt     string
	Proposed []string
	// Fleet holds every target's identity, sorted. Live holds the connected targets.
	Fleet []string
	Live  []protocol.Target
	// Known holds the outcomes that are known before anything is sent.
	Known []protocol.JobOutcome
	// Selected is when the targets were selected, and Epoch is the roster's epoch at that time.
	Selected time.Time
	Epoch    string

	TTL time.Duration
	// Timeout limits the wait for each target, from when its request is sent.
	Timeout time.Duration
	// Batched is true if Send may be called more than once, or Queue may be called, within
	// Lifetime. Otherwise Send is called once, with all of Live.
	Batched  bool
	Lifetime time.Duration
	// SendsOnce promises that a batched call has at most one Send. Its record is then opened there.
	SendsOnce bool
	// Ready, unless nil, is the last step of a batched call's Send before it sends. Its error is that of Send.
	Ready func() error
	// Record asks for a job record. With MustRecord, Open fails if it cannot store one.
	Record, MustRecord bool
	// Confirms is [protocol.JobNote.Confirms].
	Confirms bool
	// Options holds the encoded [protocol.JobOptions] for the record.
	Options []byte
	// ReadOnly lets the call start before its record is stored.
	ReadOnly bool
	// OnClones, unless nil, is told when a target has several live instances.
	OnClones func(identity string, instances int)
}

// Fresh is how long the roster's answer about some targets is used without asking again.
const Fresh = 250 * time.Millisecond

// An Exchange is one call in progress. Its methods are called from one goroutine.
type Exchange interface {
	// Send sends the call to some of the live targets. It does not wait for Events to be
	// read. Each of the targets then gets exactly one event with a Result. Send returns
	// those that have gone down since they were selected; their events follow at once.
	// If it fails, nothing was sent and none of the targets gets an event.
	//
	// A detached call is handed to the broker instead, and only the targets that are down get
	// events. After a [MaybeQueuedError], which also comes with those, the broker may have it.
	Send(ctx context.Context, identities []string) (down []string, err error)
	// Queue stores the call on the broker for targets that are down. After a
	// [MaybeQueuedError], the broker may have stored it.
	Queue(ctx context.Context, targets []protocol.QueueLimit, life time.Duration) error
	// Expiry says when the caller's signature of a queued call expires with its certificate.
	Expiry() security.Expiry
	// Events returns a channel that is never closed.
	Events() <-chan Event
	// Close ends the exchange, and adds to the job's record the outcomes that did not come
	// from a reply. If complete is false, the record keeps waiting for results.
	Close(outcomes []protocol.JobOutcome, complete bool)
}

// A MaybeQueuedError is a failure of Queue or Send after the request was given to the broker.
type MaybeQueuedError struct{ Err error }

func (e MaybeQueuedError) Error() string { return e.Err.Error() }
func (e MaybeQueuedError) Unwrap() error { return e.Err }

// An Event is something that happened during an exchange. Exactly one field is set.
type Event struct {
	Result  *TargetResult
	Output  *Output
	Waiting *Waiting
	// Stop says why nothing more should be sent.
	Stop string
}

// Waiting says what a target's action waits for across a restart of its daemon.
type Waiting struct {
	Identity string
	// For is the node's own text, such as "rebooting". It is empty once that wait is over.
	For string
}

// A TargetResult is one target's outcome, as a transport reports it.
type TargetResult struct {
	Identity string
	Outcome  protocol.Outcome
	Status   agents.Status
	Message  string
	Data     json.RawMessage // An object, or nil.
	// Binary holds the bytes of a reply to a call with [protocol.Call.Binary]. Lost is true if such a
	// reply may have been lost on its way, so that a new call is likely to succeed.
	Binary []byte
	Lost   bool
	// Size is the full size of Data if it was truncated, and otherwise 0.
	Size int64
	// Needs is set if a policy denied the call for want of approvals or a reason.
	Needs *protocol.Needs
	// Spent is true if the node has started the proposed call before.
	Spent bool
	// OutputCut is true if the end of the live output did not arrive.
	OutputCut bool
	// DataDropped is true if a job's record holds the node's outcome without its data.
	DataDropped bool
	// Replied is true if the outcome came from the node itself. Elapsed is how long that took.
	Replied bool
	Elapsed time.Duration
	// Unmatched is true if nothing was sent, because the node no longer matches the filter.
	Unmatched bool
}

// Unanswered returns the result of a target that did not reply.
func Unanswered(identity string, outcome protocol.Outcome, reason string) TargetResult {
	return TargetResult{Identity: identity, Outcome: outcome, Status: agents.OtherError, Message: reason}
}

// Output is a part of a running action's output.
type Output struct {
	Identity string
	Stderr   bool
	Data     []byte
	// AfterGap is true if the output before this part did not arrive.
	AfterGap bool
}
