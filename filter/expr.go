package filter

import (
	"fmt"
	"slices"

	"example.org/muster/facts"
)

type exprKind uint8

const (
	and exprKind = iota
	or
	not
	identityList
	identityTest
	classTest
	agentTest
	factTest
	factExistsTest
	factEncodingTest
	dataTest
)

// An expr is a node of a parsed filter.
type expr struct {
	kind     exprKind
	operands []expr   // Of and, or and not.
	names    []string // Of identityList, sorted.
	fact     string   // Of the fact tests.
	call     Call     // Of dataTest.
	test     test
}

func verdictOf(holds bool) Verdict {
	if holds {
		return Yes
	}
	return No
}

// known evaluates e in three-valued logic, with every data call Unknown.
func (e *expr) known(n *Node) Verdict {
	switch e.kind {
	case and, or:
		decisive, verdict := verdictOf(e.kind == or), verdictOf(e.kind == and)
		for i := range e.operands {
			switch e.operands[i].known(n) {
			case decisive:
				return decisive
			case Unknown:
				verdict = Unknown
			}
		}
		return verdict
	case not:
		if verdict := e.operands[0].known(n); verdict != Unknown {
			return verdictOf(verdict == No)
		}
	case identityList:
		_, found := slices.BinarySearch(e.names, n.Identity)
		return verdictOf(found)
	case identityTest:
		return verdictOf(e.test.equals(n.Identity))
	case classTest:
		return verdictOf(slices.ContainsFunc(n.Classes, e.test.equals))
	case agentTest:
		return verdictOf(slices.ContainsFunc(n.Agents, e.test.equals))
	case factTest:
		value, found := n.Facts.Lookup(e.fact)
		return verdictOf(found && e.test.holds(value))
	case factExistsTest:
		_, found := n.Facts.Lookup(e.fact)
		return verdictOf(e.test.holds(facts.NewBool(found)))
	case factEncodingTest:
		value, found := n.Facts.Lookup(e.fact)
		return verdictOf(found && e.test.matches(value.Encoding(), facts.Text) != (e.test.operator == notEqual))
	}
	return Unknown
}

// ask evaluates an e whose known verdict is Unknown. Its operands that are known
// are therefore not decisive, and only the others need a look.
func (e *expr) ask(n *Node) (bool, error) {
	switch e.kind {
	case dataTest:
		value, found, err := n.Data(e.call)
		if err != nil {
			return false, fmt.Errorf("%s: %w", e.call, err)
		}
		return found && e.test.holds(value), nil
	case not:
		holds, err := e.operands[0].ask(n)
		return !holds, err
	}
	decisive := e.kind == or
	for i := range e.operands {
		if operand := &e.operands[i]; operand.known(n) == Unknown {
			if holds, err := operand.ask(n); err != nil || holds == decisive {
				return holds, err
			}
		}
	}
	return !decisive, nil
}
