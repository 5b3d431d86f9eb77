package proposals

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/wire/protocol"
)

const (
	hookTimeout = 30 * time.Second
	// hookBacklog is how many events may wait for the hook.
	hookBacklog = 1000
)

// An Event is what the hook reads. It has no inputs, because those could hold what should not reach
// a chat room.
type Event struct {
	Version int `json:"version"`
	// Event is proposed, approved, rejected or withdrawn. By and Comment are those of a decision.
	Event   string `json:"event"`
	By      string `json:"by"`
	Comment string `json:"comment,omitempty"`
	// Login is the login that stored the event. Unlike By, the broker has checked it.
	Login    string    `json:"login"`
	ID       string    `json:"id"`
	Proposer string    `json:"proposer"`
	Reason   string    `json:"reason"`
	Expires  time.Time `json:"expires"`
	// Actions holds each different "AGENT ACTION", and Nodes counts the different nodes.
	Actions []string `json:"actions"`
	Nodes   int      `json:"nodes"`
}

// newEvent describes a decision or, if that is nil, the new proposal.
func newEvent(login string, p *protocol.Proposal, d *protocol.Decision) Event {
	e := Event{
		Version: 1, Event: "proposed", By: p.Proposer, Login: login,
		ID: p.ID(), Proposer: p.Proposer, Reason: p.Reason, Expires: p.Expires.Time().UTC().Truncate(time.Second),
	}
	if d != nil {
		e.Event, e.By, e.Comment = d.Verdict.Past(), d.By, d.Comment
	}
	nodes := map[string]bool{}
	for _, call := range p.Body.Calls {
		e.Actions = append(e.Actions, call.Agent+" "+call.Action)
		for _, node := range call.Nodes {
			nodes[node] = true
		}
	}
	slices.Sort(e.Actions)
	e.Actions, e.Nodes = slices.Compact(e.Actions), len(nodes)
	return e
}

// A Hook runs a program for each event, one at a time and in order.
type Hook struct {
	words  []string
	log    zerolog.Logger
	events chan Event
}

// NewHook returns the hook for a command line. If that is empty, the hook does nothing.
func NewHook(command string, log zerolog.Logger) (*Hook, error) {
	words, err := runner.Split(command)
	return &Hook{words: words, log: log, events: make(chan Event, hookBacklog)}, err
}

// Announce hands an event to Run, and does not wait.
func (h *Hook) Announce(e Event) {
	h.log.Info().Str("proposal", e.ID).Str("by", e.By).Str("login", e.Login).Msg("a call was " + e.Event)
	if len(h.words) == 0 {
		return
	}
	select {
	case h.events <- e:
	default:
		h.log.Warn().Str("proposal", e.ID).Msg("broker.proposals.hook is too far behind, and misses this event")
	}
}

// Run runs the program for each event until ctx ends. A failure is logged, and not repeated.
func (h *Hook) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-h.events:
			if err := h.run(ctx, e); err != nil {
				h.log.Warn().Str("proposal", e.ID).Str("event", e.Event).Err(err).Msg("broker.proposals.hook failed")
			}
		}
	}
}

func (h *Hook) run(ctx context.Context, e Event) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	done, err := runner.Run(ctx, runner.Command{
		Path: h.words[0], Args: h.words[1:], Stdin: bytes.NewReader(append(printable.JSON(line), '\n')),
		Timeout: hookTimeout, Limit: -1, // Its output could hold the address or the token of a chat service.
	})
	if err != nil {
		return err
	}
	return done.Err()
}
