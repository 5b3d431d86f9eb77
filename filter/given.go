package filter

import (
	"slices"

	"example.org/muster/facts"
)

// Given returns the filter's verdict on the nodes that match another filter: Yes if they all match,
// No if none does, and otherwise Unknown. It compares the two term by term, and takes each fact to
// have one value, so it serves for warnings and not for decisions. A nil filter matches every node.
// A test of an input is always Unknown.
func (f *Filter) Given(known *Filter) Verdict {
	if f == nil {
		return Yes
	}
	if known == nil {
		return f.root.given(nil)
	}
	return f.root.given(known.root.conjuncts())
}

// conjuncts returns the parts of e that all hold if e does.
func (e *expr) conjuncts() []*expr {
	if e.kind != and && (e.kind != or || len(e.operands) != 1) {
		return []*expr{e}
	}
	var all []*expr
	for i := range e.operands {
		all = append(all, e.operands[i].conjuncts()...)
	}
	return all
}

func (e *expr) given(known []*expr) Verdict {
	settled := e.settledBy(known)
	return settled.withoutData(nil)
}

// settledBy returns a copy of e in which each test is either settled by what is known, or Unknown.
func (e *expr) settledBy(known []*expr) expr {
	for _, k := range known {
		if verdict := e.givenOne(k); verdict != Unknown {
			return expr{kind: settledTest, result: verdict == Yes}
		}
	}
	if e.kind != and && e.kind != or && e.kind != not {
		return expr{kind: dataTest}
	}
	settled := expr{kind: e.kind}
	for i := range e.operands {
		settled.operands = append(settled.operands, e.operands[i].settledBy(known))
	}
	return settled
}

// givenOne returns the verdict of e on the nodes where k holds.
func (e *expr) givenOne(k *expr) Verdict {
	switch {
	case k.kind == or && len(k.operands) > 0:
		// An "or" within an alternative is left out, or the work would grow exponentially with the depth.
		givenAlternative := func(i int) Verdict {
			return e.given(slices.DeleteFunc(k.operands[i].conjuncts(), func(part *expr) bool { return part.kind == or }))
		}
		verdict := givenAlternative(0)
		for i := 1; i < len(k.operands) && verdict != Unknown; i++ {
			if givenAlternative(i) != verdict {
				return Unknown
			}
		}
		return verdict
	case e.sameTest(k):
		return Yes
	case k.kind == not && e.sameTest(&k.operands[0]):
		return No
	case e.kind != factTest || k.kind != factTest || e.fact != k.fact:
		return Unknown
	case k.comparison.isLiteral():
		return verdictOf(e.comparison.holds(facts.NewText(k.comparison.text)))
	case e.comparison.isLiteral() && !k.comparison.holds(facts.NewText(e.comparison.text)):
		return No
	}
	return Unknown
}

func (t *comparison) isLiteral() bool { return t.operator == equal && t.pattern == nil }

// sameTest reports whether e and other are the same single test of a node.
func (e *expr) sameTest(other *expr) bool {
	if len(e.operands)+len(e.names) > 0 || e.testsInput() {
		return false
	}
	a, b := e.comparison, other.comparison
	if (a.pattern == nil) != (b.pattern == nil) || a.pattern != nil && a.pattern.String() != b.pattern.String() {
		return false
	}
	return e.kind == other.kind && e.fact == other.fact && e.call == other.call &&
		a.operator == b.operator && a.text == b.text
}
