package policies

import "fmt"

// A matcher takes one request through the rules of one file.
type matcher struct {
	file    *parsed[policy]
	req     Request
	members groups
	review  inputReview
	// guarded is the denial of the first "allow with" rule that the request falls short of and that
	// may apply to it, although that is not certain.
	guarded *Decision
}

// decide returns the decision of the first rule that matches, or else the file's default.
//
// An "allow with" rule is there to hold requests back, so a missing fact or a further input must not
// carry a request past it to a rule that asks for less.
func (m *matcher) decide(allowUndecided bool) Decision {
	decision, found := m.firstMatch()
	if !found {
		decision = m.byDefault(allowUndecided)
	}
	if m.guarded != nil && (decision.Allowed || decision.Needs != Needs{}) {
		decision = *m.guarded
	}
	return m.review.explain(decision)
}

func (m *matcher) firstMatch() (decision Decision, found bool) {
	for i := range m.file.content.rules {
		r := &m.file.content.rules[i]
		decision, found, err := m.try(r)
		if err != nil {
			return Decision{
				Doubt: true, File: m.file.path, Line: r.line, Rule: r.text,
				Reason: fmt.Sprintf("%s:%d: denied, since the rule cannot be evaluated: %v", m.file.path, r.line, err),
			}, true
		}
		if found {
			return decision, true
		}
	}
	return Decision{}, false
}

// try returns a rule's decision, if the rule matches.
func (m *matcher) try(r *rule) (decision Decision, matches bool, err error) {
	if m.names(r) {
		matches, err = m.review.holds(r, m.req.Node)
	}
	if err != nil {
		return Decision{}, false, err
	}
	if !matches {
		return Decision{}, false, m.guard(r)
	}
	if needs := r.requires.lacking(m.req, m.members); needs != (Needs{}) {
		return r.denialFor(needs, m.file.path, m.req, m.members), true, nil
	}
	decision = r.decision(m.file.path, "by the rule at")
	switch {
	case r.allow:
	case !r.hasCaller(m.req.signer(), m.members):
		decision.Reason += ", which names a key, because the key of this request is not known"
	case len(r.inputTests) == 0 && r.holdsOnlyInDoubt(m.req.Node):
		decision.Reason += ", because a value that it compares is missing on this node or has no order"
	}
	return decision, true, nil
}

// names reports whether a rule names the request's caller and action.
func (m *matcher) names(r *rule) bool {
	if !r.covers(m.req) {
		return false
	}
	return r.hasCaller(m.req.signer(), m.members) || !r.allow && m.req.CallerKey == "" && r.namesAKey(m.members)
}

// guard notes an "allow with" rule that did not match, if the request falls short of it and it would
// match as a deny rule.
func (m *matcher) guard(r *rule) error {
	if r.asDeny == nil || m.guarded != nil || !m.names(r.asDeny) {
		return nil
	}
	needs := r.requires.lacking(m.req, m.members)
	if needs == (Needs{}) {
		return nil
	}
	holds, err := m.review.holdsQuietly(r.asDeny, m.req.Node)
	if holds {
		m.guarded = new(r.denialFor(needs, m.file.path, m.req, m.members))
	}
	return err
}

func (m *matcher) byDefault(allowUndecided bool) Decision {
	path := m.file.path
	if m.req.isKill {
		return Decision{File: path, Reason: "no rule in " + path + " allows a kill of " + m.req.Action}
	}
	if defaultLine := m.file.content.defaultLine; defaultLine != nil {
		return defaultLine.decision(path, "by the default, as no rule matches, at")
	}
	reason := "no rule in " + path + " matches, and it has no default line"
	if allowUndecided {
		reason += ", so allow_unconfigured allows it"
	}
	return Decision{Allowed: allowUndecided, File: path, Reason: reason}
}
