package policies

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/filter"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/taskname"
)

// A power is a standard action with which a caller can take a node over, and so do without approval.
type power struct {
	agent, action string
	// inputs names those that give the power. A rule that narrows them takes it away. If there are
	// none, every allow rule gives it.
	inputs []string
}

func powers() []power {
	return []power{
		// A variable such as BASH_ENV turns one command into any.
		{"shell", "run", []string{"command", "env"}},
		{"shell", "start", []string{"command", "env"}},
		{"filemgr", "put", []string{"file"}},
		{"filemgr", "remove", []string{"file"}}, // It can remove a policy or a file of facts.
		{"bundle", "install", nil},
		{"package", "install", []string{"package", "packages"}},
		{"puppet", "resource", []string{"type"}},
		{"puppet", "runonce", []string{"environment", "server"}},
		// These tasks of Puppet's own modules do the same. A rule for every task gives them too.
		{taskname.Agent, "exec::init", []string{"command"}},
		{taskname.Agent, "package::init", []string{"name"}},
	}
}

// isGivenBy reports whether an allow rule leaves the caller free to choose the power's inputs.
func (p power) isGivenBy(r *rule) bool {
	if len(r.inputTests) == 0 || len(p.inputs) == 0 {
		return true
	}
	narrowed := func(name string) bool {
		return slices.ContainsFunc(r.inputTests, func(t filter.InputTest) bool { return t.Name == name && narrows(t) })
	}
	return slices.ContainsFunc(r.inputTests, func(t filter.InputTest) bool {
		if !slices.Contains(p.inputs, t.Name) || forbids(t) {
			return false
		}
		return !narrowed(t.Name) || letsShellSyntaxThrough(p.agent, t)
	})
}

// A folder holds the files beside the one that is checked, and reads each when it is first needed.
type folder struct {
	Site
	dir      string
	members  groups
	policies map[string]*parsed[policy]
}

func (f *folder) load(name string) *parsed[policy] {
	file, isLoaded := f.policies[name]
	if !isLoaded {
		file = loadOnce(filepath.Join(f.dir, name+extension), parsePolicy)
		f.policies[name] = file
	}
	return file
}

// policyOf returns the file that decides an agent's requests, or nil.
func (f *folder) policyOf(agent string) *parsed[policy] {
	file := f.load(agent)
	if file == nil && f.DefaultName != "" && agent != taskname.Agent {
		return f.load(f.DefaultName)
	}
	return file
}

// warnOfApprovalMistakes warns of each rule whose approvals cannot be had, or can be avoided.
func (f *folder) warnOfApprovalMistakes(p policy, report *report) {
	for i := range p.rules {
		r := &p.rules[i]
		if r.requires.approvals > 0 && len(report.warnings) < maxProblems {
			f.warnOfSmallGroup(r, report)
			f.warnOfPowers(p, i, report)
		}
	}
}

func (f *folder) warnOfSmallGroup(r *rule, report *report) {
	name, needed := r.requires.group, r.requires.approvals
	group, exists := f.members[name]
	callers := slices.DeleteFunc(slices.Sorted(maps.Keys(group)), func(member string) bool {
		return !r.hasCaller(Signer{ID: member}, f.members)
	})
	switch {
	case !exists:
		report.warn(r.line, "there is no group %s, so nobody can approve%s",
			name, suggest.Hint(name, slices.Collect(maps.Keys(f.members))))
	case len(group) < needed:
		report.warn(r.line, "the rule needs %d of %s, and that group has %d, so it allows nothing",
			needed, name, len(group))
	case len(group) == needed && len(callers) > 0:
		report.warn(r.line, "the rule needs all of %s, and nobody can approve their own call, so it allows nothing to %s",
			name, someOf(callers))
	}
}

// warnOfPowers warns of the callers of p's rule number i who can take over, with no approval, a node
// on which that rule applies.
func (f *folder) warnOfPowers(p policy, i int, report *report) {
	r := &p.rules[i]
	type finding struct{ callers, powers []string }
	found := map[string]*finding{}
	for _, caller := range f.callersWhoReach(p, i) {
		for _, power := range powers() {
			place := f.placeThatGives(power, caller, r.condition)
			if place == "" {
				continue
			}
			if found[place] == nil {
				found[place] = &finding{}
			}
			found[place].callers = appendOnce(found[place].callers, describeCaller(caller))
			found[place].powers = appendOnce(found[place].powers, power.agent+" "+power.action)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(found)) {
		report.warn(r.line, "%s can get round this approval, because %s allows %s without one",
			someOf(found[place].callers), place, strings.Join(found[place].powers, ", "))
	}
}

// callersWhoReach returns the callers that p's rule number i holds back. It leaves out those for whom
// earlier rules decide all of its actions.
func (f *folder) callersWhoReach(p policy, i int) []string {
	r := &p.rules[i]
	callers := p.allowedCallers(f.members)
	for _, power := range powers() {
		if file := f.policyOf(power.agent); file != nil {
			callers = append(callers, file.content.allowedCallers(f.members)...)
		}
	}
	slices.Sort(callers)
	return slices.DeleteFunc(slices.Compact(callers), func(caller string) bool {
		reaches := func(action string) bool {
			return !slices.ContainsFunc(p.rules[:i], func(earlier rule) bool {
				return earlier.appliesTo(caller, action, f.members, r.condition) == filter.Yes
			})
		}
		return !r.hasCaller(Signer{ID: caller}, f.members) || !slices.ContainsFunc(r.actions, reaches)
	})
}

// placeThatGives names the line that may give a caller a power with no approval, on the nodes that
// match where. It returns "" if there is none.
func (f *folder) placeThatGives(power power, caller string, where *filter.Filter) string {
	if power.agent == taskname.Agent && f.lacksTask(power.action) {
		return ""
	}
	file := f.policyOf(power.agent)
	var p policy
	if file != nil {
		if len(file.problems) > 0 {
			return ""
		}
		p = file.content
	}
	opening, isDecided := p.firstOpening(caller, power.action, f.members, where, func(r *rule) bool {
		return r.requires.approvals == 0 && power.isGivenBy(r)
	})
	switch {
	case opening != nil:
		return fmt.Sprintf("%s:%d", filepath.Base(file.path), opening.line)
	case !isDecided && f.AllowUnconfigured && power.agent != taskname.Agent:
		return "allow_unconfigured"
	}
	return ""
}

// firstOpening returns the first line that may allow a caller an action on a node that matches where.
// Of the allow rules it considers those that isOpen accepts. isDecided is false if the request may
// pass every line.
func (p policy) firstOpening(
	caller, action string, members groups, where *filter.Filter, isOpen func(*rule) bool,
) (opening *ruleLine, isDecided bool) {
	for i := range p.rules {
		r := &p.rules[i]
		verdict := r.appliesTo(caller, action, members, where)
		if verdict != filter.No && r.allow && isOpen(r) {
			return &r.ruleLine, true
		}
		if verdict == filter.Yes {
			return nil, true
		}
	}
	if p.allowsByDefault() {
		return p.defaultLine, true
	}
	return nil, p.defaultLine != nil
}

// appliesTo says whether a rule decides a caller's action on the nodes that match where.
func (r *rule) appliesTo(caller, action string, members groups, where *filter.Filter) filter.Verdict {
	if !r.hasCaller(Signer{ID: caller}, members) || !r.hasAction(action) {
		return filter.No
	}
	return r.condition.Given(where)
}

func describeCaller(caller string) string {
	if caller == wildcard {
		return "any caller"
	}
	return caller
}

func appendOnce(words []string, word string) []string {
	if slices.Contains(words, word) {
		return words
	}
	return append(words, word)
}
