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
	"fmt"
	"io"
	"time"
)

// An Agent is a named set of actions. It may also implement [DataSource] and
// io.Closer.
type Agent interface {
	// Schema returns the same description every time.
	Schema() Schema
	// Run performs req.Action and returns its outputs as a JSON object.
	// Outputs returned beside an error are kept. Run is called concurrently
	// and must return soon after ctx ends. A panic is a failed reply.
	Run(ctx context.Context, req *Request) (json.RawMessage, error)
}

// A Request is one call of an action on one node.
type Request struct {
	ID         string
	Caller     string // Verified, as "kind=name".
	Sender     string // The identity of the caller's host, as it claims.
	Collective string
	Agent      string
	Action     string
	Time       time.Time     // When the caller sent it.
	TTL        time.Duration // How long after Time it could still start.

	// Inputs have their declared types, with defaults filled in and secret
	// references replaced by their values.
	Inputs Inputs
	// Secrets holds the exact bytes of the inputs that came from a secret
	// store, by input name ("NAME.KEY" for one key of a hash). The node masks
	// these values in all that it sends; an agent must not encode them out of
	// the mask's sight, or keep them where a later request reads them back.
	Secrets map[string][]byte

	// Stdout and Stderr carry live output to a caller that asked for it, and
	// discard it otherwise. They are never nil, and are safe for concurrent use.
	Stdout, Stderr io.Writer
	// Attachment is the file that came with the request, or nil. It is
	// fetched as it is read. Its reader returns io.EOF only once the content
	// has matched the digest that the caller signed.
	Attachment *Attachment
}

// An Attachment is a stream of bytes that a request names by its digest.
type Attachment struct {
	Size   int64
	SHA256 string // In hexadecimal.
	io.Reader
}

// Inputs are an action's arguments, each a JSON value.
type Inputs map[string]json.RawMessage

// A Status is MCollective's reply code.
type Status int

// The reply codes.
const (
	OK            Status = iota
	Failed               // The action failed or was refused.
	UnknownAction        // No such agent or action.
	MissingInput
	InvalidInput
	OtherError
)

// An Error is a failure with a chosen status. Any other error from an action
// has the status Failed.
type Error struct {
	Status  Status
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [Error] with a formatted message.
func Errorf(status Status, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// A Handler runs one action, under the contract of [Agent.Run].
type Handler func(ctx context.Context, req *Request) (json.RawMessage, error)

// Typed makes a Handler of a function whose inputs and outputs are structs with
// JSON tags. A nil result is a reply with only default outputs.
func Typed[In, Out any](run func(ctx context.Context, req *Request, in In) (*Out, error)) Handler {
	return func(ctx context.Context, req *Request) (json.RawMessage, error) {
		var in In
		if len(req.Inputs) > 0 {
			encoded, err := json.Marshal(req.Inputs)
			if err == nil {
				err = json.Unmarshal(encoded, &in)
			}
			if err != nil {
				return nil, Errorf(InvalidInput, "reading the inputs: %v", err)
			}
		}
		out, runErr := run(ctx, req, in)
		if out == nil {
			return nil, runErr
		}
		data, err := json.Marshal(out)
		if err != nil {
			return nil, Errorf(OtherError, "encoding the outputs: %v", err)
		}
		return data, runErr
	}
}

// New returns the agent that runs each action of schema with the handler of
// that name, and offers the given data functions.
func New(schema Schema, handlers map[string]Handler, data ...DataFunction) Agent {
	return &table{schema, handlers, data}
}

type table struct {
	schema   Schema
	handlers map[string]Handler
	data     []DataFunction
}

func (t *table) Schema() Schema                { return t.schema }
func (t *table) DataFunctions() []DataFunction { return t.data }

func (t *table) Run(ctx context.Context, req *Request) (json.RawMessage, error) {
	run, ok := t.handlers[req.Action]
	if !ok {
		return nil, Errorf(UnknownAction, "%s has no action %q", t.schema.Metadata.Name, req.Action)
	}
	return run(ctx, req)
}
