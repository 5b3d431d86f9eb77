package filter

import (
	"context"
	"fmt"
	"slices"
)

// maxTypos limits how many terms of one filter are searched for a near miss.
const maxTypos = 5

// Explain says why the filter matches none of nodes. It names the term that is the cause,
// and offers a near miss of it if a node has one. It returns "" if a node may match, or
// if ctx ends. It calls no data function.
func (f *Filter) Explain(ctx context.Context, nodes []*Node) string {
	terms := f.root.terms(nil)
	for _, term := range terms {
		if ctx.Err() != nil {
			return ""
		}
		if !slices.ContainsFunc(nodes, term.mayMatch) {
			return fmt.Sprintf("%s %.200s selects none of %s%s",
				term.flag, term.source, countNodes(len(nodes)), term.hint(nodes))
		}
	}
	left := slices.Clone(nodes)
	for _, term := range terms {
		if ctx.Err() != nil {
			return ""
		}
		before := len(left)
		left = slices.DeleteFunc(left, func(n *Node) bool { return !term.mayMatch(n) })
		if len(left) == 0 {
			return fmt.Sprintf("%s %.200s selects none of the %s left by the other terms",
				term.flag, term.source, countNodes(before))
		}
	}
	return ""
}

// terms appends the expressions that must all hold for e to hold.
func (e *expr) terms(all []*expr) []*expr {
	if e.kind != and {
		return append(all, e)
	}
	for i := range e.operands {
		all = e.operands[i].terms(all)
	}
	return all
}

func (e *expr) mayMatch(n *Node) bool { return e.withoutData(n) != No }

// hint offers a correction for the first test in e that looks misspelt, or returns "".
func (e *expr) hint(nodes []*Node) (hint string) {
	searches := 0
	e.eachTest(false, func(test *expr, negated bool) {
		if hint != "" || negated || searches == maxTypos {
			return
		}
		searches++
		if t := test.typo(nodes); t.problem != "" {
			hint = ": " + t.String()
		}
	})
	return hint
}

// Negates reports whether the filter has a "not" or a !=. Only then can [Filter.Typos]
// find anything.
func (f *Filter) Negates() (found bool) {
	f.root.eachTest(false, func(test *expr, negated bool) {
		found = found || negated || test.comparison.operator == notEqual
	})
	return found
}

// Typos describes the negated tests of a fact, value or class that none of nodes has,
// if a node has a near miss. Such a test excludes nobody, or everybody.
func (f *Filter) Typos(ctx context.Context, nodes []*Node) (typos []string) {
	searches := 0
	f.root.eachTest(false, func(test *expr, negated bool) {
		if !negated && test.comparison.operator != notEqual || searches == maxTypos || ctx.Err() != nil {
			return
		}
		t := test.typo(nodes)
		if t.problem != "" {
			searches++
		}
		if t.meant != "" {
			typos = append(typos, t.String())
		}
	})
	return typos
}

// NameTypo describes a name that none of nodes has, if it can offer a correction.
// Otherwise it returns "".
func NameTypo(name string, nodes []*Node) string {
	if t := identityTypo(name, nodes); t.meant != "" {
		return t.String()
	}
	return ""
}

func countNodes(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", n)
}
