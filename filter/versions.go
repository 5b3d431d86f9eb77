package filter

import (
	"strings"

	"example.org/muster/facts"
)

// OrdersVersions reports whether the filter tests with <, <=, > or >= against a version
// that is more than a whole number, or against a package's version.
func (f *Filter) OrdersVersions() (found bool) {
	f.root.eachTest(false, func(test *expr, _ bool) {
		t := &test.comparison
		found = found || t.orders() && t.isVersion && (!isDigits(t.text) || test.isPackageVersion())
	})
	return found
}

// NeedsVersionOrder reports whether a node could get a test wrong if it ordered as text
// every version that has a release, letters or an epoch.
func (f *Filter) NeedsVersionOrder(n *Node) (needs bool) {
	f.root.eachTest(false, func(test *expr, _ bool) {
		t := &test.comparison
		if needs || !t.orders() {
			return
		}
		differs := func(text string, kind facts.Kind) bool {
			_, isNumber := parseNumber(text)
			isText := (!isNumber || !t.isNumber) && (!isDotted(text) || !isDotted(t.text))
			return isText && kind != facts.Null && t.matches(text, kind) != t.accepts(strings.Compare(text, t.text), true)
		}
		value, found := n.Facts.Lookup(test.fact)
		needs = test.isPackageVersion() || test.kind == factTest && found && anyScalar(value, differs)
	})
	return needs
}

func (e *expr) isPackageVersion() bool {
	return namesFunction(e.call.Function, "package") && e.call.Field == "status"
}
