package client

import (
	"time"

	"example.org/muster/internal/wire/protocol"
)

// A Search selects past calls. A call must pass the test of every field that is set, and passes that
// of a list if it matches any item. Case is ignored.
type Search struct {
	// Nodes are identities, or their parts before the first dot.
	Nodes []string
	// Callers are ids such as "cert=alice", or names such as "alice".
	Callers []string
	// Actions name an agent ("service"), an action ("restart"), or both ("service restart").
	Actions []string
	// Outcomes are those of any target, or of one that Nodes names.
	Outcomes []Outcome
	// Changing leaves out read-only calls.
	Changing bool
	// Since is the earliest start that matches, and Until the earliest that does not.
	Since, Until time.Time
	// Text has words, each of which must occur in the call's inputs or reason.
	Text string
}

// IsZero reports whether the search matches every call.
func (s Search) IsZero() bool {
	return len(s.Nodes)+len(s.Callers)+len(s.Actions)+len(s.Outcomes) == 0 &&
		!s.Changing && s.Since.IsZero() && s.Until.IsZero() && s.Text == ""
}

// Validate reports what is wrong with a search.
func (s Search) Validate() error { return new(s.wire()).Validate() }

func (s Search) wire() protocol.Search {
	out := protocol.Search{Nodes: s.Nodes, Callers: s.Callers, Actions: s.Actions, Changing: s.Changing, Text: s.Text}
	for _, outcome := range s.Outcomes {
		out.Outcomes = append(out.Outcomes, protocol.Outcome(outcome))
	}
	// On the wire zero means no bound, so earlier times become the first millisecond of 1970.
	if !s.Since.IsZero() {
		out.Since = max(protocol.At(s.Since), 1)
	}
	if !s.Until.IsZero() {
		out.Until = max(protocol.At(s.Until), 1)
	}
	return out
}
