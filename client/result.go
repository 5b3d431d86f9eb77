package client

import (
	"encoding/json"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// An Outcome says how a call ended for one target.
type Outcome string

// The outcomes. Every target has exactly one.
const (
	// OK means that the node ran the action, and that it succeeded.
	OK Outcome = "ok"
	// Failed means that the action failed, or that the node was busy or found the request
	// expired.
	Failed Outcome = "failed"
	// Denied means that the node refused the caller or the call. The action did not run.
	Denied Outcome = "denied"
	// Silent means that the request was sent and no result came. The action may have run.
	Silent Outcome = "silent"
	// Down means that the node is not connected, or not in the roster. Nothing was sent.
	Down Outcome = "down"
	// Skipped means that the action did not run, for the reason in the message.
	Skipped Outcome = "skipped"
	// Queued means that the broker stored the request for a node that is down.
	Queued Outcome = "queued"
	// Running means that a target of a detached call, or of a stored job, has no result yet.
	// A [Summary] counts such targets as Pending, and no observer is called for them.
	Running Outcome = "running"
)

// A Result is one target's outcome. Its JSON is an entry of mco's --json.
type Result struct {
	Agent   string        `json:"agent"`
	Action  string        `json:"action"`
	Sender  string        `json:"sender"`
	Status  agents.Status `json:"statuscode"`
	Message string        `json:"statusmsg"`
	// Data is a JSON object, empty if the action gave none.
	Data    json.RawMessage `json:"data"`
	Outcome Outcome         `json:"outcome"`
	// TrueSize is the full size of data that exceeded 64 MiB and was truncated. It is
	// otherwise 0.
	TrueSize int64 `json:"truncated_from,omitempty"`
	// DataDropped is true if a job's record holds the node's outcome, but not its data.
	DataDropped bool `json:"data_dropped,omitempty"`
	// Needs is set if a policy denied the call for want of approvals or a reason.
	Needs *Needs `json:"needs,omitempty"`
	// Spent is true if the call was denied because the node has started its proposed call before.
	Spent bool `json:"spent,omitempty"`

	// Unmatched is true if the node skipped the action because it no longer matches the
	// filter. That is not a failure of the call.
	Unmatched bool `json:"-"`
	// OutputCut is true if [Observer.Output] did not receive the end of the live output.
	OutputCut bool `json:"-"`
	// Elapsed is the time from sending to the reply, if one came.
	Elapsed time.Duration `json:"-"`

	// See the same fields of transport.TargetResult.
	binary []byte
	lost   bool
}

func newResult(agent, action string, r transport.TargetResult) Result {
	out := Result{
		Agent: agent, Action: action, Sender: r.Identity,
		Status: r.Status, Message: r.Message, Data: r.Data, Outcome: Outcome(r.Outcome),
		TrueSize: r.Size, Unmatched: r.Unmatched || r.Replied && r.Outcome == protocol.Skipped, Elapsed: r.Elapsed,
		OutputCut:   r.OutputCut,
		DataDropped: r.DataDropped,
		Needs:       r.Needs,
		Spent:       r.Spent,
		binary:      r.Binary,
		lost:        r.Lost,
	}
	if out.Data == nil {
		out.Data = json.RawMessage("{}")
	}
	if out.Outcome == OK && out.Message == "" {
		out.Message = "OK"
	}
	return out
}
