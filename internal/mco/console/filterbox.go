package console

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"example.org/muster/internal/mco/console/fleet"
)

// A filterBox is the data of the template "filterbox": the input named q of the form around it, with
// completion, and errors in place. Templates make one with {{template "filterbox" filterbox .Text}}.
type filterBox struct {
	Text  string
	Error *fleet.QueryError
}

func newFilterBox(text string) filterBox {
	_, err := fleet.ParseQuery(text)
	syntax, _ := errors.AsType[*fleet.QueryError](err)
	return filterBox{Text: text, Error: syntax}
}

// A filterAssistance is what the script of a filter box gets as the user types.
type filterAssistance struct {
	Suggestions []fleet.Suggestion `json:"suggestions"`
	// Error is the error in the whole text. Summary says what it matches, if it has none.
	Error   *fleet.QueryError `json:"error,omitempty"`
	Summary string            `json:"summary,omitempty"`
}

// maxFactSuggestions is the most names that are offered for a column.
const maxFactSuggestions = 40

func (s *Server) addFilterBox() {
	s.funcs["filterbox"] = newFilterBox
	s.handle("GET /complete/filter", func(w http.ResponseWriter, r *http.Request) { writeAssistance(w, s.assistFilter(r)) })
	s.handle("GET /complete/fact", func(w http.ResponseWriter, r *http.Request) { writeAssistance(w, s.assistFact(r)) })
}

func writeAssistance(w http.ResponseWriter, a filterAssistance) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(a) // It fails only if the browser has gone.
}

// assistFilter checks the text q, and completes its part before the cursor. The page itself
// explains a lost broker, so here that only means less help.
func (s *Server) assistFilter(r *http.Request) filterAssistance {
	q, err := fleet.ParseQuery(r.FormValue("q"))
	var a filterAssistance
	a.Error, _ = errors.AsType[*fleet.QueryError](err)
	v, err := s.fleetView()
	if err != nil {
		return a
	}
	a.Suggestions, _ = v.Complete(r.Context(), r.FormValue("before"))
	if a.Error != nil || q.Spec.IsZero() {
		return a
	}
	if m, err := v.Preview(r.Context(), q); err == nil {
		a.Summary = summarizeMatch(m)
	}
	return a
}

func summarizeMatch(m fleet.Match) string {
	summary := "Matches " + countOf(len(m.Nodes), "node")
	switch {
	case m.Unsure > 0 && len(m.Nodes) == 0:
		summary = countOf(m.Unsure, "node") + " must be asked"
	case m.Unsure > 0:
		summary += ", and " + groupDigits(m.Unsure) + " more must be asked"
	case len(m.Nodes) == 0:
		summary = "Matches no node"
	}
	if len(m.Hints) > 0 {
		summary += ": " + strings.Join(m.Hints, "; ")
	}
	return summary
}

// assistFact offers the names of facts that contain the text q, those that start with it first.
func (s *Server) assistFact(r *http.Request) (a filterAssistance) {
	v, err := s.fleetView()
	if err != nil {
		return a
	}
	names, _ := v.FactNames(r.Context())
	word := strings.ToLower(strings.TrimSpace(r.FormValue("q")))
	position := func(name string) int { return min(strings.Index(strings.ToLower(name), word), 1) }
	names = slices.DeleteFunc(names, func(name string) bool { return position(name) < 0 })
	slices.SortStableFunc(names, func(a, b string) int { return position(a) - position(b) })
	for _, name := range names[:min(len(names), maxFactSuggestions)] {
		a.Suggestions = append(a.Suggestions, fleet.Suggestion{Label: name, Kind: "fact", Text: name})
	}
	return a
}
