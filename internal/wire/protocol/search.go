package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Running is what a [Search] calls a target that has no outcome yet. No reply or record holds it.
const Running Outcome = "running"

// KnownOutcome reports whether an outcome is [Running], or one that a target can have.
func KnownOutcome(outcome Outcome) bool {
	return slices.Contains([]Outcome{OK, Failed, Denied, Skipped, Silent, Down, Queued, Running}, outcome)
}

// The limits of a Search.
const (
	maxSearchItems = 64
	maxSearchText  = 1024
)

// A Search selects calls from the broker's history or from a node's audit log. A call must pass the
// test of every field that is set, and passes that of a list if it matches any item. Case is ignored.
type Search struct {
	// Nodes are identities, or their parts before the first dot.
	Nodes []string `json:"nodes,omitempty"`
	// Callers are ids such as cert=alice, or their parts after the equals sign.
	Callers []string `json:"callers,omitempty"`
	// Actions name an agent, an action, or both with a space, a dot or a slash between them.
	Actions []string `json:"actions,omitempty"`
	// Outcomes are those of any target, or of one that Nodes names.
	Outcomes []Outcome `json:"outcomes,omitempty"`
	Changing bool      `json:"changing,omitempty"`
	// Since is the earliest start that matches, and Until the earliest that does not.
	Since Millis `json:"since,omitempty"`
	Until Millis `json:"until,omitempty"`
	// Text has words, each of which must occur in the call's inputs or reason; see [SearchableText].
	Text string `json:"text,omitempty"`
}

// Validate reports what is wrong with a search.
func (s *Search) Validate() error {
	names := slices.Concat(s.Nodes, s.Callers, s.Actions)
	tooLong := func(text string) bool { return len(text) > maxSearchText }
	switch {
	case len(names)+len(s.Outcomes) > maxSearchItems:
		return fmt.Errorf("a search names at most %d nodes, callers, actions and outcomes", maxSearchItems)
	case tooLong(s.Text), slices.ContainsFunc(names, tooLong):
		return fmt.Errorf("a search's text and names have at most %d bytes each", maxSearchText)
	case s.Until != 0 && s.Since >= s.Until:
		return errors.New("the search's period ends before it starts")
	}
	for _, node := range s.Nodes {
		if !ValidName(node) {
			return fmt.Errorf("%.80q is not a node's name", node)
		}
	}
	for _, caller := range s.Callers {
		if !ValidName(caller) && !ValidCaller(caller) {
			return fmt.Errorf("%.80q is not a caller, such as alice or cert=alice", caller)
		}
	}
	for _, outcome := range s.Outcomes {
		if !KnownOutcome(outcome) {
			return fmt.Errorf("%.40q is not an outcome: ok, failed, denied, silent, down, skipped, queued or running", outcome)
		}
	}
	return nil
}

// NodeSpellings returns the items of Search.Nodes that match an identity.
func NodeSpellings(identity string) []string {
	host, _, _ := strings.Cut(identity, ".")
	return []string{identity, host}
}

// CallerSpellings returns the items of Search.Callers that match a caller's id.
func CallerSpellings(caller string) []string {
	_, name, _ := strings.Cut(caller, "=")
	return []string{caller, name}
}

// ActionSpellings returns the items of Search.Actions that match an agent's action.
func ActionSpellings(agent, action string) []string {
	return []string{agent, action, agent + " " + action, agent + "." + action, agent + "/" + action}
}

func matchesAny(wanted, spellings []string) bool {
	return slices.ContainsFunc(wanted, func(item string) bool {
		return slices.ContainsFunc(spellings, func(s string) bool { return strings.EqualFold(item, s) })
	})
}

// MatchesNode tests an identity against Nodes.
func (s *Search) MatchesNode(identity string) bool {
	return len(s.Nodes) == 0 || matchesAny(s.Nodes, NodeSpellings(identity))
}

// MatchesCaller tests a caller's id against Callers.
func (s *Search) MatchesCaller(caller string) bool {
	return len(s.Callers) == 0 || matchesAny(s.Callers, CallerSpellings(caller))
}

// MatchesAction tests an agent's action against Actions.
func (s *Search) MatchesAction(agent, action string) bool {
	return len(s.Actions) == 0 || matchesAny(s.Actions, ActionSpellings(agent, action))
}

// MatchesOutcome tests a target's outcome against Outcomes.
func (s *Search) MatchesOutcome(outcome Outcome) bool {
	return len(s.Outcomes) == 0 || slices.Contains(s.Outcomes, outcome)
}

// MatchesTime tests a call's start against Since and Until.
func (s *Search) MatchesTime(started Millis) bool {
	return started >= s.Since && (s.Until == 0 || started < s.Until)
}

// MatchesText tests the result of [SearchableText] against Text.
func (s *Search) MatchesText(searchable string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(s.Text)) {
		if !strings.Contains(searchable, word) {
			return false
		}
	}
	return true
}

// SearchableText returns the text that a search looks through, in lower case: a line NAME=VALUE for
// each input, and then the reason. Strings appear as their text, without the escapes of JSON.
func SearchableText(inputs map[string]json.RawMessage, reason string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		text.WriteString(name + "=")
		writePlain(&text, inputs[name])
		text.WriteByte('\n')
	}
	text.WriteString(reason)
	return strings.ToLower(text.String())
}

// writePlain writes a JSON value's keys, strings and numbers, with spaces between them.
func writePlain(text *strings.Builder, value json.RawMessage) {
	decoder := json.NewDecoder(strings.NewReader(string(value)))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return
		}
		if _, isDelimiter := token.(json.Delim); !isDelimiter && token != nil {
			fmt.Fprint(text, token, " ")
		}
	}
}
