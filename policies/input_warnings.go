package policies

import (
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/taskname"
)

// warnOfInputMistakes warns of the rules on inputs that do less, or allow more, than they seem to.
func (f *folder) warnOfInputMistakes(agent string, p policy, report *report) {
	for i, r := range p.rules {
		if len(r.inputTests) > 0 && r.allow && len(report.warnings) < maxProblems {
			f.warnOfWiderRule(p, i, report)
		}
		if len(r.inputTests) > 0 && !r.allow {
			report.warn(r.line, "a deny rule on inputs is easy to get round with another spelling, "+
				"such as nginx.service for nginx; allow the values that you mean instead")
		}
		actions := slices.DeleteFunc(slices.Clone(f.Schemas[agent].Actions), func(a agents.Action) bool {
			return !r.hasAction(a.Name)
		})
		for _, test := range r.inputTests {
			if r.allow && r.requires.approvals == 0 {
				warnOfLooseTest(agent, &r, test, report)
			}
			if agent != taskname.Agent || slices.ContainsFunc(f.Actions[agent], taskname.Valid) {
				warnOfUnknownInput(r.line, test.Name, actions, report)
			}
		}
	}
}

// warnOfLooseTest warns of an allow rule's test that passes more values than it seems to.
func warnOfLooseTest(agent string, r *rule, test filter.InputTest, report *report) {
	isNarrowed := slices.ContainsFunc(r.inputTests, func(other filter.InputTest) bool {
		return other.Name == test.Name && narrows(other)
	})
	switch {
	case test.Field != valueField:
	case test.OpenPattern() != "" && test.WantsEqual():
		report.warn(r.line, "/%s/ also allows any value of %q that only contains a match; "+
			"write /^(...)$/, or put plain text in quotes", test.OpenPattern(), test.Name)
	case letsShellSyntaxThrough(agent, test):
		report.warn(r.line, "the pattern for %q lets through a further command, as after a ; or in $(...); "+
			"repeat only safe characters, as in [a-z0-9 -]+", test.Name)
	case test.Excludes() && !isNarrowed:
		report.warn(r.line, "excluding values of %q is easy to get round with another spelling, "+
			"such as 0 for root; allow the values that you mean instead", test.Name)
	}
}

// narrows reports whether a test passes only the values that it spells out.
func narrows(test filter.InputTest) bool {
	return test.Field == valueField && test.WantsEqual() && test.OpenPattern() == ""
}

// forbids reports whether a test passes only if its input is absent.
func forbids(test filter.InputTest) bool {
	accepts, _ := test.Accepts(facts.NewBool(true))
	return test.Field == existsField && !accepts
}

func letsShellSyntaxThrough(agent string, test filter.InputTest) bool {
	return slices.Contains([]string{"shell", taskname.Agent, defaultName}, agent) && test.Name == "command" &&
		test.WantsEqual() && test.RepeatsAnyOf(";&|$`<>")
}

// warnOfWiderRule warns if a later line allows the calls that p's rule number i, an allow rule on
// inputs, seems to hold back.
func (f *folder) warnOfWiderRule(p policy, i int, report *report) {
	r, later := &p.rules[i], policy{rules: p.rules[i+1:], defaultLine: p.defaultLine}
	isWider := func(other *rule) bool {
		if len(other.inputTests) > 0 {
			return false
		}
		if r.requires != (requirement{}) {
			return other.requires.approvals < r.requires.approvals || other.requires == requirement{}
		}
		// A rule for some callers or some nodes is probably meant as an exception.
		return other.requires == requirement{} && other.condition == nil && slices.Contains(other.callers, wildcard)
	}
	for _, caller := range (policy{rules: p.rules[i : i+1]}).allowedCallers(f.members) {
		for _, action := range r.actions {
			opening, _ := later.firstOpening(caller, action, f.members, r.condition, isWider)
			switch {
			case opening == nil:
				continue
			case r.requires == requirement{}:
				report.warn(r.line, "this rule limits nothing, because line %d allows any other inputs", opening.line)
			default:
				report.warn(r.line, "another spelling, such as nginx.service for nginx, gets round this rule to line %d; "+
					"allow the values that need less first, and require more for the rest", opening.line)
			}
			return
		}
	}
}

func warnOfUnknownInput(line int, name string, actions []agents.Action, report *report) {
	hash, _, _ := strings.Cut(name, ".")
	var known []string
	for _, action := range actions {
		known = slices.AppendSeq(known, maps.Keys(action.Input))
		if action.OpenInputs || slices.Contains(known, name) || slices.Contains(known, hash) {
			return
		}
	}
	if len(actions) > 0 {
		report.warn(line, "no action of this rule has the input %q%s", name, suggest.Hint(name, known))
	}
}
