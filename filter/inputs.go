package filter

import (
	"regexp/syntax"
	"slices"
	"strings"

	"example.org/muster/facts"
)

// InputFunction is the function with which a policy's rule tests a call's inputs.
const InputFunction = "input"

// An InputTest is one test of input('NAME').FIELD.
type InputTest struct {
	Name, Field string

	comparison comparison
	negated    bool // negated is true under an odd number of "not".
}

// Accepts tests one scalar, and applies any "not" above the test. certain is false if the value
// is not a scalar, has no order, or has a line break and is tested with a pattern.
func (t InputTest) Accepts(value facts.Value) (accepts, certain bool) {
	kind, c := value.Kind(), t.comparison
	switch {
	case kind == facts.List || kind == facts.Map || kind == facts.Null:
		return false, false
	case c.pattern != nil && strings.ContainsAny(value.String(), "\r\n"):
		return false, false
	case c.orders():
		if _, ordered := c.compare(value.String(), kind); !ordered {
			return false, false
		}
	}
	return c.holds(value) != t.negated, true
}

// WantsEqual reports whether the test is a plain = or =~, with no "not" above it.
func (t InputTest) WantsEqual() bool { return t.comparison.operator == equal && !t.negated }

// Excludes reports whether the test passes every value but some, as != does.
func (t InputTest) Excludes() bool {
	return !t.comparison.orders() && (t.comparison.operator == notEqual) != t.negated
}

// RepeatsAnyOf reports whether the test's pattern has a repeated part, such as .*, that can match one
// of these characters.
func (t InputTest) RepeatsAnyOf(characters string) bool {
	if t.comparison.pattern == nil {
		return false
	}
	tree, err := syntax.Parse(t.comparison.pattern.String(), syntax.Perl)
	return err != nil || repeatsAnyOf(tree, characters, false)
}

func repeatsAnyOf(tree *syntax.Regexp, characters string, isRepeated bool) bool {
	switch tree.Op {
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		isRepeated = true
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return isRepeated
	case syntax.OpCharClass:
		for ends := range slices.Chunk(tree.Rune, 2) {
			if isRepeated && strings.ContainsFunc(characters, func(r rune) bool { return ends[0] <= r && r <= ends[1] }) {
				return true
			}
		}
	}
	return slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool {
		return repeatsAnyOf(sub, characters, isRepeated)
	})
}

// OpenPattern returns the test's pattern if that can match a part of a value, or else "".
func (t InputTest) OpenPattern() string {
	if t.comparison.pattern == nil {
		return ""
	}
	source := t.comparison.pattern.String()
	tree, err := syntax.Parse(source, syntax.Perl)
	if err == nil && isAnchored(tree, syntax.OpBeginText) && isAnchored(tree, syntax.OpEndText) {
		return ""
	}
	return source
}

// isAnchored reports whether each alternative of a pattern has the anchor at its start or end.
func isAnchored(tree *syntax.Regexp, anchor syntax.Op) bool {
	switch tree.Op {
	case syntax.OpAlternate, syntax.OpCapture:
		return !slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool { return !isAnchored(sub, anchor) })
	case syntax.OpConcat:
		if anchor == syntax.OpBeginText {
			return isAnchored(tree.Sub[0], anchor)
		}
		return isAnchored(tree.Sub[len(tree.Sub)-1], anchor)
	}
	return tree.Op == anchor
}

func (e *expr) testsInput() bool { return e.kind == dataTest && e.call.Function == InputFunction }

func (e *expr) inputTest(negated bool) InputTest {
	return InputTest{Name: e.call.Argument, Field: e.call.Field, comparison: e.comparison, negated: negated}
}

// InputTests returns the filter's tests of inputs, in the order written.
func (f *Filter) InputTests() []InputTest {
	if f == nil {
		return nil
	}
	var tests []InputTest
	f.root.eachTest(false, func(test *expr, negated bool) {
		if test.testsInput() {
			tests = append(tests, test.inputTest(negated))
		}
	})
	return tests
}

// AlwaysTestsAnInput reports whether the filter can match only if a test of an input passes.
func (f *Filter) AlwaysTestsAnInput() bool { return f != nil && f.root.needsInput(false) }

func (e *expr) needsInput(negated bool) bool {
	switch e.kind {
	case not:
		return e.operands[0].needsInput(!negated)
	case and, or:
		needsAll := (e.kind == and) != negated
		for i := range e.operands {
			if e.operands[i].needsInput(negated) == needsAll {
				return needsAll
			}
		}
		return !needsAll
	}
	return e.testsInput()
}

// WithInputs returns the filter with its tests of inputs settled. passes says whether a test,
// with any "not" above it, counts towards a match.
func (f *Filter) WithInputs(passes func(InputTest) bool) *Filter {
	isInput := func(call Call) bool { return call.Function == InputFunction }
	settled := &Filter{root: f.root.clone(), calls: slices.DeleteFunc(f.Calls(), isInput)}
	settled.root.eachTest(false, func(test *expr, negated bool) {
		if test.testsInput() {
			test.kind, test.result = settledTest, passes(test.inputTest(negated)) != negated
		}
	})
	return settled
}

// DecidingInputs returns the tests, settled by [Filter.WithInputs], that are the reason for a match
// or, if match is false, for a mismatch. It leaves out each part that has the opposite result.
func (f *Filter) DecidingInputs(node *Node, match bool) []InputTest {
	var tests []InputTest
	var visit func(e *expr, negated bool)
	visit = func(e *expr, negated bool) {
		hasInputs := false
		e.eachTest(false, func(test *expr, _ bool) { hasInputs = hasInputs || test.kind == settledTest })
		if !hasInputs {
			return
		}
		verdict, err := (&Filter{root: *e}).Match(node)
		if err != nil || verdict != verdictOf(match != negated) {
			return
		}
		if e.kind == settledTest {
			tests = append(tests, e.inputTest(negated))
		}
		for i := range e.operands {
			visit(&e.operands[i], negated != (e.kind == not))
		}
	}
	visit(&f.root, false)
	return tests
}
