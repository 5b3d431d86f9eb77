package filter

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A parser reads the items of one Spec in turn. This file has the grammar of each flag,
// term.go has the terms, and pattern.go has the regular expressions.
type parser struct {
	flag, text string
	at         int

	patternBudget int
	calls         []Call
	called        map[Call]bool
	loose         bool // loose is true after an escaped quote, or another spelling of fact().
}

func (p *parser) fail(at int, format string, args ...any) error {
	column := utf8.RuneCountInString(p.text[:at]) + 1
	return &SyntaxError{Flag: p.flag, Text: p.text, Column: column, Message: fmt.Sprintf(format, args...)}
}

func (p *parser) rest() string { return p.text[p.at:] }
func (p *parser) done() bool   { return p.at == len(p.text) }

// until consumes and returns the text before the first rune that stop accepts.
func (p *parser) until(stop func(rune) bool) string {
	word := p.rest()
	if end := strings.IndexFunc(word, stop); end >= 0 {
		word = word[:end]
	}
	p.at += len(word)
	return word
}

func (p *parser) skipSpace() bool {
	return p.until(func(r rune) bool { return !unicode.IsSpace(r) }) != ""
}

func (p *parser) take(prefix string) bool {
	found := strings.HasPrefix(p.rest(), prefix)
	if found {
		p.at += len(prefix)
	}
	return found
}

func (p *parser) keyword(word string) bool {
	p.skipSpace()
	start := p.at
	if p.until(endsName) == word {
		return true
	}
	p.at = start
	return false
}

func isKeyword(word string) bool {
	return strings.EqualFold(word, "and") || strings.EqualFold(word, "or") || strings.EqualFold(word, "not")
}

// found describes the text at the current position, for an error message.
func (p *parser) found() string {
	p.skipSpace()
	if p.done() {
		return "the end"
	}
	return fmt.Sprintf("%.20q", strings.Fields(p.rest())[0])
}

func (p *parser) expected(what string) error {
	found := p.found()
	return p.fail(p.at, "expected %s, found %s", what, found)
}

// typedFrom records that e is the text from the offset start to the current position.
func (p *parser) typedFrom(start int, e expr) expr {
	e.flag, e.source = p.flag, strings.TrimSpace(p.text[start:p.at])
	return e
}

// nameItem reads the argument of -C, -A or -I.
func (p *parser) nameItem(kind exprKind) (expr, error) {
	name := strings.TrimSpace(p.rest())
	if name[0] != '/' {
		return expr{kind: kind, comparison: comparison{text: name}}, nil
	}
	if !isPattern(name) {
		return expr{}, p.fail(p.at, "the pattern has no closing /")
	}
	t, err := p.patternTest(equal, name[1:len(name)-1], p.at)
	return expr{kind: kind, comparison: t}, err
}

// factItem reads the argument of -F. Everything after the operator is the value, and
// quotes have no special meaning.
func (p *parser) factItem() (expr, error) {
	start := p.at
	name := strings.TrimSpace(p.until(func(r rune) bool { return strings.ContainsRune("=<>!(", r) }))
	if name == "" {
		return expr{}, p.expected("a fact's name")
	}
	if p.take("(") {
		return expr{}, p.fail(start, "data functions and parentheses need -S")
	}
	op, ok, err := p.operator()
	if err != nil {
		return expr{}, err
	}
	if !ok {
		return expr{}, p.expected("one of = != < <= > >= =~ after the fact's name")
	}
	p.skipSpace()
	t, err := p.bareTest(op, strings.TrimSpace(p.rest()), p.at)
	return expr{kind: factTest, fact: name, comparison: t}, err
}

// termList reads the argument of -W.
func (p *parser) termList() (expr, error) {
	all := expr{kind: and}
	for !p.done() {
		start := p.at
		term, err := p.term(inList)
		if err != nil {
			return expr{}, err
		}
		all.operands = append(all.operands, p.typedFrom(start, term))
		if !p.skipSpace() && !p.done() {
			return expr{}, p.expected("a space between terms")
		}
	}
	return all, nil
}

// compound reads the argument of -S.
func (p *parser) compound() (expr, error) {
	e, err := p.chain(or, 0)
	switch {
	case err != nil || p.done():
		return e, err
	case p.take(")"):
		return expr{}, p.fail(p.at-1, "this ) closes nothing")
	}
	return expr{}, p.expected(`"and" or "or"`)
}

// chain reads operands joined by "or", or by "and", which binds tighter.
func (p *parser) chain(kind exprKind, depth int) (expr, error) {
	joined := expr{kind: kind}
	for more := true; more; {
		var operand expr
		var err error
		if kind == or {
			operand, err = p.chain(and, depth)
			more = p.keyword("or")
		} else {
			start := p.at
			operand, err = p.unary(depth)
			operand = p.typedFrom(start, operand)
			more = p.keyword("and")
		}
		if err != nil {
			return expr{}, err
		}
		joined.operands = append(joined.operands, operand)
	}
	if len(joined.operands) == 1 {
		return joined.operands[0], nil
	}
	return joined, nil
}

func (p *parser) unary(depth int) (expr, error) {
	p.skipSpace()
	start := p.at
	switch {
	case depth > maxDepth:
		return expr{}, p.fail(start, "the filter is nested more than %d levels deep", maxDepth)
	case p.take("!") || p.keyword("not"):
		operand, err := p.unary(depth + 1)
		return expr{kind: not, operands: []expr{operand}}, err
	case p.take("("):
		inner, err := p.chain(or, depth+1)
		switch {
		case err != nil || p.take(")"):
			return inner, err
		case p.done():
			return expr{}, p.fail(start, "this ( is never closed")
		}
		return expr{}, p.expected(`"and", "or" or ")"`)
	}
	return p.term(inCompound)
}
