package history

import (
	"slices"

	"example.org/muster/internal/wire/protocol"
)

// A matcher tests summaries and entries against a search.
type matcher struct {
	protocol.Search
	owner string // Empty for everyone.

	nodeTerms  []term
	otherTerms [][]term // A block needs one of each list.

	// named has the indexes that Nodes matches among names, which is the list of the last entry tested.
	names []string
	named []int
}

func newMatcher(s protocol.Search, owner string) *matcher {
	m := &matcher{Search: s, owner: owner, nodeTerms: termsOf(nodeTerm, s.Nodes...)}
	m.otherTerms = [][]term{
		termsOf(callerTerm, s.Callers...), termsOf(actionTerm, s.Actions...), termsOf(outcomeTerm, s.Outcomes...),
	}
	if owner != "" {
		m.otherTerms = append(m.otherTerms, termsOf(ownerTerm, owner))
	}
	return m
}

// admits reports whether a block may have an entry that matches.
func (m *matcher) admits(s *summary) bool {
	if m.Changing && !s.Class.isChanging() || s.Latest < m.Since || m.Until != 0 && s.first >= m.Until {
		return false
	}
	for _, terms := range m.otherTerms {
		if !s.terms.admits(terms) {
			return false
		}
	}
	return s.nodes.admits(m.nodeTerms)
}

// matches tests an entry. A run matches by itself, or by any one of its steps.
func (m *matcher) matches(e *Entry) bool {
	if m.owner != "" && e.Owner != m.owner || e.Hidden {
		return false
	}
	return m.matchesPart(e, nil) || slices.ContainsFunc(e.Steps, func(step *Entry) bool { return m.matchesPart(step, e) })
}

// matchesPart tests a job, a run without its steps, or a step of run. A step also has the name and
// the text of its run.
func (m *matcher) matchesPart(e, run *Entry) bool {
	switch {
	case e.Hidden, m.Changing && !e.Changing, !m.MatchesTime(e.Started), !m.MatchesCaller(e.Caller):
		return false
	case !m.MatchesAction(e.Agent, e.Action) && (run == nil || !m.MatchesAction(run.Agent, run.Action)):
		return false
	case !m.matchesTargets(e):
		return false
	}
	return m.Text == "" || m.MatchesText(e.text()+"\n"+run.text())
}

func (m *matcher) matchesTargets(e *Entry) bool {
	if len(m.Nodes) == 0 {
		return len(m.Outcomes) == 0 || slices.ContainsFunc(e.outcomes(), m.MatchesOutcome)
	}
	if len(e.names) == 0 {
		return false
	}
	if len(m.names) == 0 || &m.names[0] != &e.names[0] {
		m.names, m.named = e.names, nil
		for i, name := range e.names {
			if m.MatchesNode(name) {
				m.named = append(m.named, i)
			}
		}
	}
	return slices.ContainsFunc(e.Groups, func(g group) bool {
		return m.MatchesOutcome(g.Outcome) && slices.ContainsFunc(m.named, g.has)
	})
}

// text returns what a search looks through. e may be nil.
func (e *Entry) text() string {
	if e == nil {
		return ""
	}
	if e.Run != nil {
		start := protocol.PeekRunStart(e.Request)
		if start == nil {
			return ""
		}
		return protocol.SearchableText(start.JSONInputs(), start.Reason)
	}
	// The request was checked when its job was opened.
	req, _ := protocol.DecodeRequest(e.Request)
	call, _ := protocol.DecodeCall(req.Call)
	return call.SearchableText()
}

// item returns an entry that matches as a search lists it.
func (m *matcher) item(e *Entry) protocol.HistoryItem {
	const mostSteps = 20
	item := e.item()
	if len(m.Nodes) > 0 {
		item.Results = e.results(m.MatchesNode)
	}
	hasApprovals, listed := false, map[nodeOutcome]bool{}
	for _, step := range e.Steps {
		// A later step is listed if it gives a node a new outcome, so a late failure does not pass for ok.
		isNamed := len(m.Nodes) > 0 && m.matchesPart(step, e) &&
			(m.noteOutcomes(step, listed) || len(item.Steps) < mostSteps)
		if isNamed || step.Approved && !hasApprovals {
			item.Steps = append(item.Steps, m.item(step))
			hasApprovals = hasApprovals || step.Approved
		}
	}
	return item
}

type nodeOutcome struct {
	node    string
	outcome protocol.Outcome
}

// noteOutcomes adds the outcomes of the nodes that the search names to a set, and reports whether it grew.
func (m *matcher) noteOutcomes(e *Entry, set map[nodeOutcome]bool) bool {
	before := len(set)
	for _, result := range e.results(m.MatchesNode) {
		for _, node := range result.Targets {
			set[nodeOutcome{node, result.Outcome}] = true
		}
	}
	return len(set) > before
}
