package filter

import "example.org/muster/facts"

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
	for _, k := range known {
		if verdict := e.givenOne(k); verdict != Unknown {
			return verdict
		}
	}
	switch e.kind {
	case and, or:
		decisive, verdict := verdictOf(e.kind == or), verdictOf(e.kind == and)
		for i := range e.operands {
			switch e.operands[i].given(known) {
			case decisive:
				return decisive
			case Unknown:
				verdict = Unknown
			}
		}
		return verdict
	case not:
		if verdict := e.operands[0].given(known); verdict != Unknown {
			return verdictOf(verdict == No)
		}
	}
	return Unknown
}

// givenOne returns the verdict of e on the nodes where k holds.
func (e *expr) givenOne(k *expr) Verdict {
	switch {
	case k.kind == or && len(k.operands) > 0:
		verdict := e.given(k.operands[0].conjuncts())
		for i := 1; i < len(k.operands) && verdict != Unknown; i++ {
			if e.given(k.operands[i].conjuncts()) != verdict {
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
