package client

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// An Outcome is what became of a target.
type Outcome string

// The outcomes. Every target has exactly one.
const (
	OK Outcome = "ok"
	// Failed also covers a node that was busy or found the request expired.
	Failed Outcome = "failed"
	Denied Outcome = "denied"
	// Silent means sent, but with no result: the action may have run.
	Silent Outcome = "silent"
	// Down means not connected, or not in the roster: nothing was sent.
	Down Outcome = "down"
	// Skipped means not run, for the reason in the message.
	Skipped Outcome = "skipped"
	// Queued means stored for a node that is down.
	Queued Outcome = "queued"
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
	// TrueSize is set if the data was past 64 MiB and was cut.
	TrueSize int64 `json:"truncated_from,omitempty"`

	// Unmatched marks a node that skipped the action because it no longer
	// matches the filter. That does not count against the call.
	Unmatched bool `json:"-"`
	// Elapsed is the time from sending to the reply, if one came.
	Elapsed time.Duration `json:"-"`
}

func newResult(agent, action string, r transport.Result) Result {
	out := Result{
		Agent: agent, Action: action, Sender: r.Identity,
		Status: r.Status, Message: r.Message, Data: r.Data, Outcome: Outcome(r.Outcome),
		TrueSize: r.Size, Unmatched: r.Replied && r.Outcome == protocol.Skipped, Elapsed: r.Elapsed,
	}
	if out.Data == nil {
		out.Data = json.RawMessage("{}")
	}
	if out.Outcome == OK && out.Message == "" {
		out.Message = "OK"
	}
	return out
}

// Output is some of what an action wrote while running. It may end within a
// line or a character.
type Output struct {
	Sender string
	Stderr bool
	Data   []byte
}

// A Batch is a step of a rollout that is about to be sent.
type Batch struct {
	Number, Of int // Number counts from 1.
	Targets    []string
}

// An Observer follows a call. Every field may be nil. The functions are called
// one at a time, on the goroutine that runs the call.
type Observer struct {
	// Result is called once for each target, as its outcome becomes known.
	Result func(Result)
	// Output, if set, makes nodes send live output.
	Output func(Output)
	Batch  func(Batch)
	// Stop, once closed, sends nothing more: targets that are running are waited
	// for, and the rest are skipped. To stop waiting too, cancel the context;
	// the running ones are then silent.
	Stop <-chan struct{}
}

// A Summary is the account of a call.
type Summary struct {
	// ID is that of the call and its job.
	ID      string
	Targets int
	Counts  map[Outcome]int
	// Pending counts the targets of a detached call, or of a running job, whose
	// results are still to come.
	Pending int
	// NotOK holds the results that are not ok, without their data, by identity.
	NotOK []Result
	// Stopped says why the rollout ended early, if it did.
	Stopped string
	Elapsed time.Duration
}

// maxKeptMessage bounds what a summary holds for each target.
const maxKeptMessage = 1024

func (s *Summary) add(r Result) {
	if s.Counts == nil {
		s.Counts = map[Outcome]int{}
	}
	s.Counts[r.Outcome]++
	if r.Outcome != OK {
		if len(r.Message) > maxKeptMessage {
			r.Message = strings.ToValidUTF8(r.Message[:maxKeptMessage], "") + "…"
		}
		r.Data = json.RawMessage("{}")
		s.NotOK = append(s.NotOK, r)
	}
}

func (s *Summary) finish() {
	s.Pending = s.Targets
	for _, n := range s.Counts {
		s.Pending -= n
	}
	slices.SortFunc(s.NotOK, func(a, b Result) int { return strings.Compare(a.Sender, b.Sender) })
}

// ExitCode returns what mco exits with: 0 if every target is ok, 3 if all are
// silent or down, and otherwise 2. Unmatched and pending targets do not count
// against the call.
func (s Summary) ExitCode() int {
	bad := 0
	for _, r := range s.NotOK {
		if !r.Unmatched {
			bad++
		}
	}
	switch {
	case bad == 0:
		return 0
	case s.Counts[Silent]+s.Counts[Down] == bad && s.Counts[OK]+s.Pending == 0:
		return 3
	}
	return 2
}
