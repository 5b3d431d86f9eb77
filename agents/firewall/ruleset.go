package firewall

import (
	"maps"
	"slices"
)

// maxRules bounds one transaction, and the rules that each packet is tried against.
const maxRules = 4096

// A ruleset holds a node's rules by the traffic they match.
type ruleset map[match]rule

// sorted returns the rules in order of precedence. It is never nil.
func (s ruleset) sorted() []rule {
	rules := slices.AppendSeq(make([]rule, 0, len(s)), maps.Values(s))
	slices.SortFunc(rules, precedence)
	return rules
}

// add puts r in place of any rule for the same traffic. With keepComment, a
// rule that is there already keeps its comment.
func (s ruleset) add(r rule, keepComment bool) {
	if keepComment && s.has(r) {
		return
	}
	s[r.match] = r
}

func (s ruleset) remove(r rule) {
	if s.has(r) {
		delete(s, r.match)
	}
}

// has reports whether s holds r, with whatever comment.
func (s ruleset) has(r rule) bool { return s[r.match].Verdict == r.Verdict }

// mayDropMore reports whether s could stop a packet that old lets through.
func (s ruleset) mayDropMore(old ruleset) bool {
	for _, r := range s {
		if r.Verdict == drop && !old.has(r) {
			return true
		}
	}
	for _, r := range old {
		if r.Verdict == allow && !s.has(r) {
			return true
		}
	}
	return false
}
