package policies

import (
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/taskname"
)

// A Site describes the nodes that policy files are meant for, so that [Site.Check] can find
// mistakes that are not errors of syntax. A node may have more than a Site lists.
type Site struct {
	// Actions holds the actions of each known agent.
	Actions map[string][]string
	// Schemas holds the schemas of the agents whose inputs are known.
	Schemas map[string]agents.Schema
	// Functions holds the fields of each known data function.
	Functions map[string][]string
	// DefaultName names the default policy. It is empty if the nodes use none.
	DefaultName string
	// AllowUnconfigured is the nodes' setting of that name.
	AllowUnconfigured bool
}

// warnOfUnknownNames warns of the actions, data functions and fields in an agent's policy
// that look misspelt, and of a file name that does.
func (s Site) warnOfUnknownNames(agent string, p policy, report *report) {
	actions, isKnown := s.Actions[agent]
	isDefault := agent == s.DefaultName || agent == defaultName
	if isDefault {
		actions = slices.Concat(slices.Collect(maps.Values(s.Actions))...)
	}
	if !isKnown && !isDefault && agent != secretsName && agent != killName {
		if meant := nearMiss(agent, slices.Collect(maps.Keys(s.Actions))); meant != "" {
			report.warn(0, "no known agent is named %s; did you mean %s%s?", agent, meant, extension)
		}
	}
	for _, r := range p.rules {
		for _, action := range r.actions {
			switch {
			case action == wildcard || agent == killName && isKillPattern(action) || slices.Contains(actions, action):
			case agent == taskname.Agent:
				s.warnOfUnknownTask(r.line, action, report)
			case isKnown:
				report.warn(r.line, "%s has no action %q%s", agent, action, suggest.Hint(action, actions))
			case nearMiss(action, actions) != "":
				report.warn(r.line, "no known agent has the action %q; did you mean %q?", action, nearMiss(action, actions))
			}
		}
		for _, call := range r.condition.Calls() {
			s.warnOfUnknownCall(r.line, call, report)
		}
	}
}

func (s Site) warnOfUnknownCall(line int, call filter.Call, report *report) {
	fields, isKnown := s.Functions[filter.FindFunction(s.Functions, call.Function)]
	switch {
	case call.Function == filter.InputFunction:
	case isKnown && !slices.Contains(fields, call.Field):
		report.warn(line, "%s() has no field %q, so a request that reaches it is denied%s",
			call.Function, call.Field, suggest.Hint(call.Field, fields))
	case !isKnown && len(s.Functions) > 0:
		report.warn(line, "%s() is not a standard data function, and a node that lacks it denies the request%s",
			call.Function, suggest.Hint(call.Function, append(slices.Collect(maps.Keys(s.Functions)), "fact")))
	}
}

// nearMiss returns the known name that typed is probably a misspelling of, or "".
func nearMiss(typed string, known []string) string {
	search := suggest.NewSearch(typed)
	for _, name := range slices.Sorted(slices.Values(known)) {
		search.Offer(name, name)
	}
	return search.Best()
}

// someOf joins the first few words of a list.
func someOf(words []string) string {
	const most = 8
	if len(words) > most {
		words = append(slices.Clone(words[:most]), "...")
	}
	return strings.Join(words, " ")
}
