package policies

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/taskname"
)

// decideTask applies neither the default policy nor AllowUnconfigured. Any module can bring a task that
// runs any command, and rules that were written for other agents must not hand that out.
func (s *Store) decideTask(req Request) Decision {
	path := s.path(taskname.Agent)
	file := s.policies.get(path)
	if file == nil {
		return Decision{Reason: "there is no " + path + ", and only that file can allow a task"}
	}
	decision := s.apply(file, req, false)
	if !decision.Allowed || req.Inputs == nil || file.content.namesTask(decision.Line, req.Action) {
		return decision
	}
	// A wildcard would otherwise let a caller get round the rules on a task by running its program.
	for _, implemented := range req.Inputs.Action.Implements {
		other := req
		other.Action = implemented
		theirs := s.apply(file, other, false)
		if !theirs.Allowed {
			theirs.Reason += fmt.Sprintf(" (%s is an implementation of %s)", req.Action, implemented)
			return theirs
		}
		decision.TestedInputs = decision.TestedInputs || theirs.TestedInputs
	}
	return decision
}

// namesTask reports whether the rule on a line names a task without a wildcard.
func (p policy) namesTask(line int, task string) bool {
	isTask := func(word string) bool { return taskname.Action(word) == task }
	return slices.ContainsFunc(p.rules, func(r rule) bool {
		return r.line == line && slices.ContainsFunc(r.actions, isTask)
	})
}

// isTaskPattern reports whether word is MODULE::TASK or MODULE::*.
func isTaskPattern(word string) bool {
	module, task := taskname.Split(word)
	return taskname.ValidPart(module) && (task == wildcard || taskname.ValidPart(task))
}

// WithAgent returns a site whose nodes have this agent, in place of any other of that name.
func (s Site) WithAgent(schema agents.Schema) Site {
	name := schema.Metadata.Name
	s.Actions, s.Schemas = maps.Clone(s.Actions), maps.Clone(s.Schemas)
	if s.Actions != nil {
		s.Actions[name] = nil
		for _, action := range schema.Actions {
			s.Actions[name] = append(s.Actions[name], action.Name)
		}
	}
	if s.Schemas != nil {
		s.Schemas[name] = schema
	}
	return s
}

// warnOfUnknownTask warns of a word in task.policy that matches no action. If the site knows no task, a
// word may name any.
func (s Site) warnOfUnknownTask(line int, word string, report *report) {
	actions, isKnown := s.Actions[taskname.Agent]
	named := rule{actions: []string{word}}
	switch {
	case !isKnown || slices.ContainsFunc(actions, named.hasAction):
	case slices.ContainsFunc(actions, taskname.Valid):
		report.warn(line, "no known task is named %q%s", word, suggest.Hint(taskname.Full(word), actions))
	case !strings.Contains(word, ":") && nearMiss(word, actions) != "":
		report.warn(line, "task has no action %q; did you mean %q?", word, nearMiss(word, actions))
	}
}

// lacksTask reports whether the site knows the nodes' tasks, and this is not among them.
func (s Site) lacksTask(name string) bool {
	actions := s.Actions[taskname.Agent]
	return slices.ContainsFunc(actions, taskname.Valid) && !slices.Contains(actions, name)
}
