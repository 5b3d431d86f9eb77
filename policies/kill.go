package policies

import (
	"slices"
	"strings"

	"example.org/muster/internal/base/taskname"
)

const killName = "kill"

// DecideKill says whether req.Caller may kill another caller's request for req.Agent and
// req.Action. Only an allow rule of kill.policy with a pattern "AGENT/ACTION" can allow that. A
// plain * and a default line cannot, because the file may be the policy of an agent named kill.
func (s *Store) DecideKill(req Request) Decision {
	path := s.path(killName)
	file := s.policies.get(path)
	if file == nil {
		return Decision{Reason: "there is no " + path + ", and only that file can allow a kill of another caller's job"}
	}
	req.Action, req.isKill = req.Agent+"/"+req.Action, true
	return s.apply(file, req, false)
}

func isKillPattern(word string) bool { return strings.Contains(word, "/") }

// validKillPattern reports whether word is AGENT/ACTION, where * may stand for any text.
func validKillPattern(word string) bool {
	agent, action, _ := strings.Cut(strings.ReplaceAll(word, wildcard, "x"), "/")
	return isName(agent) && (isName(action) || taskname.Valid(action))
}

// covers reports whether the rule names a request's action.
func (r *rule) covers(req Request) bool {
	if !req.isKill || !r.allow {
		return r.hasAction(req.Action)
	}
	return slices.ContainsFunc(r.actions, func(pattern string) bool {
		return isKillPattern(pattern) && matchWildcards(pattern, req.Action)
	})
}

// warnOfKillMistakes warns of the lines of kill.policy that do less than they seem to.
func (s Site) warnOfKillMistakes(p policy, report *report) {
	if _, isAgent := s.Actions[killName]; isAgent {
		return
	}
	if p.allowsByDefault() {
		report.warn(p.defaultLine.line, "a default line lets nobody kill; write an allow rule")
	}
	for _, r := range p.rules {
		if r.requires.approvals > 0 {
			report.warn(r.line, "a kill cannot be proposed, so this rule denies each kill that it matches")
		}
		for _, word := range r.actions {
			agent, action, _ := strings.Cut(word, "/")
			actions, isKnown := s.Actions[agent]
			switch {
			case !isKillPattern(word) && (r.allow || !strings.Contains(word, wildcard)):
				report.warn(r.line, "%s matches no kill; write AGENT/ACTION, such as shell/run or */*", word)
			case agent == taskname.Agent && strings.Contains(action, ":"):
			case isKnown && !slices.ContainsFunc(actions, func(a string) bool { return matchWildcards(action, a) }):
				report.warn(r.line, "%s has no action %q", agent, action)
			}
		}
	}
}
