package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/filter"
)

// A Mode says how much of the pipeline a node runs for a call.
type Mode string

// The modes.
const (
	// ModeRun runs the action.
	ModeRun Mode = "run"
	// ModeCheck stops just before running it: a dry run.
	ModeCheck Mode = "check"
	// ModeMatch only tests the filter, and answers with a [Match].
	ModeMatch Mode = "match"
)

// PingAgent and PingAction name the action that `mco ping` calls. Every node has it,
// and no policy applies.
const (
	PingAgent  = "discovery"
	PingAction = "ping"
)

// DataScheme starts a reference to a secret that is itself kept in the node's
// layered data, under the key that follows.
const DataScheme = "data://"

// A Call is what a caller asks for. It is the same for every target and every
// batch, and is signed through its digest in a [Dispatch]. A new field needs a
// [Feature]; see featureRules.
type Call struct {
	ID         string `json:"id"`
	Mode       Mode   `json:"mode"`
	Scheme     string `json:"scheme"`
	Caller     string `json:"caller"`
	Sender     string `json:"sender,omitempty"`
	Collective string `json:"collective"`
	// Inbox is the caller's name on the broker. With ID it gives the address
	// of the replies; see [ReplySubject].
	Inbox string `json:"inbox"`

	// Agent and Action may be empty in ModeMatch.
	Agent  string        `json:"agent,omitempty"`
	Action string        `json:"action,omitempty"`
	Filter filter.Spec   `json:"filter,omitzero"`
	Inputs agents.Inputs `json:"inputs,omitempty"`
	// Private is the digest of the request's [Private] part, and PrivateNames
	// the inputs in it.
	Private      Digest   `json:"private,omitzero"`
	PrivateNames []string `json:"private_names,omitempty"`
	// Secrets maps inputs to references that the node resolves.
	Secrets    map[string]string `json:"secrets,omitempty"`
	Attachment *Attachment       `json:"attachment,omitempty"`

	// Reason says why the call is made, in the caller's words. See [CheckReason].
	Reason string `json:"reason,omitempty"`

	// Stream asks for live output.
	Stream bool `json:"stream,omitempty"`
	// Binary lets a read-only action send bytes beside its JSON, as blocks. No job records them,
	// and the node sends them only once, so a caller that may have lost some makes a new call.
	Binary bool `json:"binary,omitempty"`
	// Detached is true if no client waits for the result, so the node keeps it until a
	// broker has stored it. The node always does that for an action that is not
	// read-only.
	Detached bool `json:"detached,omitempty"`

	// Locks lists the locks that the call is made under. The node confirms each with the
	// broker just before it starts the action.
	Locks []LockRef `json:"locks,omitempty"`

	// Proposal, if set, says that the call is one that others have approved.
	Proposal *ProposalRef `json:"proposal,omitempty"`

	// Kill, if set, makes the node stop another request, and run no action.
	Kill *Kill `json:"kill,omitempty"`

	// Describe asks, in ModeMatch, for the schema of Agent, or of every agent
	// if that is empty. GroupBy names a fact; see Match.Group.
	Describe bool   `json:"describe,omitempty"`
	GroupBy  string `json:"group_by,omitempty"`
}

// An Attachment names bytes that the broker holds.
type Attachment struct {
	Digest Digest `json:"sha256"`
	Size   int64  `json:"size"`
}

// Private holds the sensitive inputs. It is a separate part of the request, so that a
// job record can leave it out and still be verified. The salt stops anyone from
// testing guesses against its digest.
type Private struct {
	Salt   string        `json:"salt"`
	Inputs agents.Inputs `json:"inputs"`
}

// Pack encodes a call and its sensitive inputs into an unsigned request.
func Pack(call Call, sensitive agents.Inputs) (Request, error) {
	return PackSalted(call, sensitive, "")
}

// PackSalted is like [Pack]. A salt, if given, is the one that a proposal's digest was made with.
func PackSalted(call Call, sensitive agents.Inputs, salt string) (req Request, err error) {
	if len(sensitive) > 0 {
		if salt == "" {
			salt = NewID()
		}
		req.Private, err = marshal(Private{Salt: salt, Inputs: sensitive})
		if err != nil {
			return req, err
		}
		call.Private, call.PrivateNames = Sum(req.Private), slices.Sorted(maps.Keys(sensitive))
	}
	if err := call.validate(); err != nil {
		return req, err
	}
	req.Call, err = marshal(call)
	return req, err
}

// DecodeCall parses a call's bytes, and checks the names that go into subjects
// and paths. It verifies nothing. The error may be an [UnsupportedError].
func DecodeCall(data []byte) (Call, error) {
	var call Call
	err := decodeStrict("call", data, &call)
	if Invalid(err) {
		return call, err
	}
	return call, cmp.Or(call.validate(), err)
}

func (c *Call) validate() error {
	optional := func(name string) bool { return ValidName(name) || name == "" && c.Mode == ModeMatch }
	if err := CheckReason(c.Reason); err != nil {
		return err
	}
	switch {
	case !ValidID(c.ID):
		return errors.New("the call has no valid id")
	case !ValidCaller(c.Caller):
		return fmt.Errorf("%.80q is not a caller id of the form kind=name", c.Caller)
	case !ValidName(c.Inbox), c.Sender != "" && !ValidName(c.Sender):
		return errors.New("the call has no valid reply address or sender")
	case !ValidName(c.Collective):
		return fmt.Errorf("%.80q is not a collective's name", c.Collective)
	case !optional(c.Agent):
		return fmt.Errorf("%.80q is not an agent's name", c.Agent)
	case !optional(c.Action) && !ValidAction(c.Agent, c.Action):
		return fmt.Errorf("%.80q is not an action's name", c.Action)
	case c.Mode != ModeRun && c.Mode != ModeCheck && c.Mode != ModeMatch:
		return &UnsupportedError{fmt.Sprintf("the mode %.40q", c.Mode)}
	case c.Proposal != nil:
		return c.Proposal.validate(c)
	case c.Kill != nil:
		return c.Kill.validate(c)
	}
	return nil
}
