package protocol

import (
	"encoding/json"
	"fmt"

	"example.org/muster/agents"
)

// An Outcome is what became of a target. A node reports only the first four.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"
	Denied  Outcome = "denied"
	Skipped Outcome = "skipped"
	Silent  Outcome = "silent"
	Down    Outcome = "down"
	Queued  Outcome = "queued"
)

// A ResultHeader is how a call ended on one node.
type ResultHeader struct {
	Outcome Outcome       `json:"outcome"`
	Status  agents.Status `json:"status,omitempty"`
	Message string        `json:"message,omitempty"`
	// Pieces is how many frames just before this one hold the start of the data.
	Pieces uint32 `json:"pieces,omitempty"`
	// Blocks is how many frames just before the pieces hold the reply's bytes; see [Call.Binary].
	Blocks uint32 `json:"blocks,omitempty"`
	// Size is the true size of data that was cut to MaxResult, and otherwise 0.
	Size int64 `json:"size,omitempty"`
	// Clock is the node's time. It is set if the request had expired or was dated in
	// the future.
	Clock Millis `json:"clock,omitempty"`
	// Needs is set if a policy denied the call for want of approvals or a reason.
	Needs *Needs `json:"needs,omitempty"`
	// Spent is true if the call was denied because the node has started its proposed call before.
	Spent bool `json:"spent,omitempty"`
}

// A Match is the data of an ok result in ModeMatch.
type Match struct {
	Capabilities
	// Schemas holds what Call.Describe asked for.
	Schemas []json.RawMessage `json:"schemas,omitempty"`
	// Group is the same on all nodes that have the same value of Call.GroupBy.
	Group string `json:"group,omitempty"`
}

// DecodeResult parses the Result of a final frame, and makes its status agree
// with its outcome.
func (f *Frame) DecodeResult() (r ResultHeader, err error) {
	if string(f.Result) == `{"outcome":"ok"}` { // This is by far the most common result.
		return ResultHeader{Outcome: OK}, nil
	}
	if err := json.Unmarshal(f.Result, &r); err != nil {
		return r, fmt.Errorf("reading the result: %w", err)
	}
	if r.Pieces > f.Seq || r.Blocks > f.Seq-r.Pieces {
		return r, errMalformed
	}
	switch r.Outcome {
	case OK:
		r.Status = agents.OK
	case Denied:
		r.Status = agents.Failed
	case Skipped:
		r.Status = agents.OtherError
	case Failed:
		if r.Status <= agents.OK || r.Status > agents.OtherError {
			r.Status = agents.Failed
		}
	default:
		return r, fmt.Errorf("a node cannot report the outcome %.40q", r.Outcome)
	}
	return r, nil
}

// MayHaveRunBefore ends the message with which a node refuses an expired request, if the
// node can no longer tell whether it received that request before.
const MayHaveRunBefore = "; if it came before, it may have run then"
