// Package agents defines what a node can be asked to do. An [Agent] has a
// [Schema] of typed actions and runs them; [New] and [Typed] make one from plain
// functions. The standard agents are in the subpackages.
//
// By the time an action runs, the node has verified the caller, applied its
// policy, converted and checked the inputs and written the audit log.
package agents

import (
	"context"
	"encoding/json"
	"io"
	"time"
)

// An Agent is a named set of actions. It may also implement [DataSource],
// [Resumer], [Killer] and io.Closer.
type Agent interface {
	// Schema describes the agent. It must return the same description every time.
	Schema() Schema
	// Run performs req.Action and returns its outputs as a JSON object.
	// Outputs returned beside an error are kept. Run is called concurrently
	// and must return soon after ctx ends. A panic is a failed reply.
	Run(ctx context.Context, req *Request) (json.RawMessage, error)
}

// A Request is one call of an action on one node.
type Request struct {
	ID         string
	Caller     string // Caller is the verified caller id, as "kind=name".
	Sender     string // Sender is the identity that the caller's host claims. It is not verified.
	Collective string
	Agent      string
	Action     string
	Time       time.Time     // Time is when the caller sent the request.
	TTL        time.Duration // TTL is how long after Time the request may still start.

	// Inputs have their declared types, with defaults filled in and secret
	// references replaced by their values.
	Inputs Inputs
	// Secrets holds the exact bytes of the inputs that came from a secret store, by input
	// name ("NAME.KEY" for one key of a hash). The node masks these values in everything
	// that it sends. An agent must not re-encode them in a form that masking misses, or
	// store them where a later request can read them.
	Secrets map[string][]byte

	// Stdout and Stderr carry live output to a caller that asked for it, and
	// discard it otherwise. They are never nil, and are safe for concurrent use.
	Stdout, Stderr io.Writer
	// Attachment is the file that came with the request, or nil. It is
	// fetched as it is read. Its reader returns io.EOF only once the content
	// has matched the digest that the caller signed.
	Attachment *Attachment
	// SendBinary is nil unless the caller takes bytes beside the outputs, as mco file get does. The
	// node sends the data of the last call once the action has returned.
	SendBinary func(data []byte)
	// OnCheckpoint is the node's side of [Request.Checkpoint]. A test may set it, or leave it nil.
	OnCheckpoint func(Checkpoint) error
	// OnRefuseKill is the node's side of [Request.RefuseKill]. A test may set it, or leave it nil.
	OnRefuseKill func(reason string) (allow func(), err error)
}

// An Attachment is a stream of bytes that a request names by its digest.
type Attachment struct {
	Size   int64
	SHA256 string // In hexadecimal.
	io.Reader
	// Unverified reads any part, and fetches little more than that. Nothing checks those bytes
	// against SHA256, so the agent must check them against a digest that it has from its inputs.
	// It is not safe for concurrent use.
	Unverified io.ReaderAt
}

// Inputs are an action's arguments, each a JSON value.
type Inputs map[string]json.RawMessage
