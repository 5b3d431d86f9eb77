package policies

import (
	"maps"
	"slices"

	"example.org/muster/internal/base/taskname"
)

// warnOfLostRights warns of the callers whom the default policy allows actions that an
// agent's own policy passes over. That file replaces the default policy completely, which is
// easy to overlook when it is written to let one more caller in.
func (s Site) warnOfLostRights(agent string, own, fallback policy, members groups, report *report) {
	actions, isKnown := s.Actions[agent]
	if !isKnown {
		actions = []string{wildcard}
	}
	for _, caller := range fallback.allowedCallers(members) {
		lost := slices.DeleteFunc(slices.Clone(actions), func(action string) bool {
			return taskname.Is(agent, action) || !fallback.mayAllow(caller, action, members) ||
				own.considers(caller, action, members)
		})
		if len(lost) == 0 {
			continue
		}
		what := agent
		if isKnown && len(lost) < len(actions) {
			what += " " + someOf(lost)
		}
		report.warn(0, "%s%s allows %s to use %s, and this file takes that away; add an allow or deny rule for %s",
			s.DefaultName, extension, describeCaller(caller), what, caller)
	}
}

// allowedCallers returns the callers that p's allow rules name, with groups expanded. It
// includes the wildcard if p may allow a caller that it does not name.
func (p policy) allowedCallers(members groups) []string {
	callers := map[string]bool{}
	if p.allowsByDefault() {
		callers[wildcard] = true
	}
	for _, r := range p.rules {
		for _, word := range r.callers {
			if r.allow && isGroup(word) {
				maps.Copy(callers, members[word])
			} else if r.allow {
				callers[word] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(callers))
}

func (p policy) allowsByDefault() bool { return p.defaultLine != nil && p.defaultLine.allow }

// mayAllow reports whether p allows a request on some node.
func (p policy) mayAllow(caller, action string, members groups) bool {
	for _, r := range p.rules {
		if r.hasCaller(Signer{ID: caller}, members) && r.hasAction(action) && (r.allow || r.condition == nil) {
			return r.allow
		}
	}
	return p.allowsByDefault()
}

// considers reports whether p may allow a request, or denies it on purpose. A rule that denies
// everything to everyone says nothing of the callers that another file names.
func (p policy) considers(caller, action string, members groups) bool {
	return p.mayAllow(caller, action, members) || slices.ContainsFunc(p.rules, func(r rule) bool {
		isCatchAll := slices.Contains(r.callers, wildcard) && slices.Contains(r.actions, wildcard)
		return r.hasCaller(Signer{ID: caller}, members) && r.hasAction(action) &&
			(!isCatchAll || caller == wildcard)
	})
}
