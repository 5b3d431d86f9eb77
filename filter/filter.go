// Package filter is the language that selects nodes. [Parse] checks a [Spec],
// the flags as an operator typed them, and [Filter.Match] tests one node. The
// package does no I/O.
package filter

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"example.org/muster/facts"
)

const (
	maxSize  = 64 << 10
	maxDepth = 64
)

// A Spec is a filter as typed. A node must satisfy every item, except that the
// Identities are alternatives. The zero Spec selects every node.
type Spec struct {
	Facts      []string `json:"facts,omitempty"`      // -F: NAME OP VALUE
	Classes    []string `json:"classes,omitempty"`    // -C: a name or /pattern/
	Agents     []string `json:"agents,omitempty"`     // -A: a name or /pattern/
	Identities []string `json:"identities,omitempty"` // -I: a name or /pattern/
	With       []string `json:"with,omitempty"`       // -W: fact terms and classes, between spaces
	Select     []string `json:"select,omitempty"`     // -S: terms joined by and, or and not
}

// IsZero reports whether the Spec has no items.
func (s Spec) IsZero() bool {
	return len(s.Facts)+len(s.Classes)+len(s.Agents)+len(s.Identities)+len(s.With)+len(s.Select) == 0
}

// A Call is the use of a data function: Function('Argument').Field. Function is as it was
// typed; see [FindFunction].
type Call struct {
	Function, Argument, Field string
}

// String returns the call as it is written in a filter.
func (c Call) String() string {
	argument, ok := Quote(c.Argument)
	if !ok || c.Argument == "" {
		argument = c.Argument
	}
	return c.Function + "(" + argument + ")." + c.Field
}

// A Node is what a filter is matched against.
type Node struct {
	Identity        string
	Facts           facts.Set
	Classes, Agents []string
	// Data returns the value of the call's field, or false if the result lacks
	// it. Data is nil where functions cannot be run, as on a broker.
	//
	// To order a field that is text, Match also asks for the field FIELD_order. If that
	// is "dpkg", "rpm" or "apk", the text is a version of that package manager.
	Data func(Call) (facts.Value, bool, error)
}

// A Verdict is the result of matching a filter against a node.
type Verdict uint8

// The verdicts.
const (
	No Verdict = iota
	Yes
	Unknown // The answer depends on a data function, and Node.Data is nil.
)

// String returns "no", "yes" or "unknown".
func (v Verdict) String() string { return [...]string{"no", "yes", "unknown"}[min(v, Unknown)] }

// A SyntaxError says where one item of a Spec is malformed.
type SyntaxError struct {
	Flag    string // Such as "-S".
	Text    string // The item.
	Column  int    // In characters, from 1.
	Message string
}

func (e *SyntaxError) Error() string {
	const around = 60
	text := []rune(e.Text)
	from, to := max(0, min(e.Column, len(text))-around), min(len(text), max(e.Column, 0)+around)
	shown := string(text[from:to])
	if from > 0 {
		shown = "..." + shown
	}
	if to < len(text) {
		shown += "..."
	}
	return strings.TrimPrefix(fmt.Sprintf("%s %q, column %d: %s", e.Flag, shown, e.Column, e.Message), " ")
}

// A Filter is a parsed Spec. It is safe for concurrent use. A nil Filter
// matches every node.
type Filter struct {
	root  expr
	calls []Call
	loose bool
}

// Parse checks a Spec of at most 64 KiB. A malformed item gives a
// [*SyntaxError].
func Parse(spec Spec) (*Filter, error) {
	p := parser{patternBudget: maxPatternSize}
	var all, identities []expr
	size := 0
	for _, flag := range []struct {
		name  string
		items []string
		parse func() (expr, error)
		into  *[]expr
	}{
		{"-I", spec.Identities, func() (expr, error) { return p.nameItem(identityTest) }, &identities},
		{"-A", spec.Agents, func() (expr, error) { return p.nameItem(agentTest) }, &all},
		{"-F", spec.Facts, p.factItem, &all},
		{"-C", spec.Classes, func() (expr, error) { return p.nameItem(classTest) }, &all},
		{"-W", spec.With, p.termList, &all},
		{"-S", spec.Select, p.compound, &all},
	} {
		for _, item := range flag.items {
			size += len(item)
			if size > maxSize {
				return nil, fmt.Errorf("the filter is larger than the limit of %d KiB; "+
					"give long lists of names with --nodes", maxSize>>10)
			}
			p.flag, p.text, p.at = flag.name, item, 0
			if !utf8.ValidString(item) {
				return nil, p.fail(strings.IndexRune(item, utf8.RuneError), "the text is not UTF-8")
			}
			p.skipSpace()
			if p.done() {
				return nil, p.fail(0, "the filter is empty")
			}
			e, err := flag.parse()
			if err != nil {
				return nil, err
			}
			if e.source == "" {
				e.flag, e.source = flag.name, strings.TrimSpace(item)
			}
			*flag.into = append(*flag.into, e)
		}
	}
	if len(identities) > 0 {
		all = slices.Insert(all, 0, anyIdentity(identities))
	}
	return &Filter{root: expr{kind: and, operands: all}, calls: p.calls, loose: p.loose}, nil
}

// anyIdentity joins the -I tests with "or". It puts the plain names into one sorted
// list, which is searched instead of being tested one by one.
func anyIdentity(tests []expr) expr {
	names := expr{kind: identityList}
	var patterns []expr
	var sources []string
	for _, e := range tests {
		sources = append(sources, e.source)
		if e.comparison.pattern == nil {
			names.names = append(names.names, e.comparison.text)
		} else {
			patterns = append(patterns, e)
		}
	}
	slices.Sort(names.names)
	return expr{kind: or, operands: append(patterns, names), flag: "-I", source: strings.Join(sources, " -I ")}
}

// Calls returns the distinct calls that Match may pass to Node.Data, in the
// order written. Calls of fact() are answered from Node.Facts and are not listed.
func (f *Filter) Calls() []Call {
	if f == nil {
		return nil
	}
	return slices.Clone(f.calls)
}

// Match tests a node. It calls node.Data only when the result depends on it. If that
// call fails, Match returns No and the error, even if the call is inside a "not".
func (f *Filter) Match(node *Node) (Verdict, error) {
	if f == nil {
		return Yes, nil
	}
	verdict := f.root.withoutData(node)
	if verdict != Unknown || node.Data == nil {
		return verdict, nil
	}
	holds, err := f.root.withData(node)
	return verdictOf(holds && err == nil), err
}

// Assuming returns a filter that settles doubt one way. A test with !=, <, <=, > or >= is
// in doubt if its value is missing or has no order. Where that leaves the result open,
// the filter matches if match is true, and otherwise does not, even under "not".
func (f *Filter) Assuming(match bool) *Filter {
	if f == nil {
		return nil
	}
	inDoubt := func(test *expr, negated bool) bool { return test.comparison.operator != equal && match != negated }
	changes := false
	f.root.eachTest(false, func(test *expr, negated bool) {
		changes = changes || test.comparison.inDoubt != inDoubt(test, negated)
	})
	if !changes {
		return f // A large policy has a filter for each rule, and most need no copy.
	}
	assumed := &Filter{root: f.root.clone(), calls: f.calls}
	assumed.root.eachTest(false, func(test *expr, negated bool) { test.comparison.inDoubt = inDoubt(test, negated) })
	return assumed
}

// Uses lists what a filter tests, so that a caller can check that those things exist.
type Uses struct {
	Facts   []string // Names or paths, in the order written.
	Classes bool     // Whether it has a class or a class pattern.
}

// Uses returns what the filter tests, apart from its [Filter.Calls].
func (f *Filter) Uses() Uses {
	var uses Uses
	if f == nil {
		return uses
	}
	f.root.eachTest(false, func(test *expr, _ bool) {
		if test.fact != "" {
			uses.Facts = append(uses.Facts, test.fact)
		}
		uses.Classes = uses.Classes || test.kind == classTest
	})
	return uses
}
