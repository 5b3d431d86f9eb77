package filter

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
)

// maxPatternSize bounds the compiled size of all the patterns in a filter: a
// few bytes such as a{1000} become a thousand instructions.
const maxPatternSize = 100_000

const unclosedPattern = "the pattern has no closing / (it takes no flags); put plain text that starts with / in quotes"

// A setting is where a term stands. In a list, spaces always end a term.
type setting bool

const (
	inList     setting = true
	inCompound setting = false
)

func endsName(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune(`()=<>!&|,;*#'"`, r)
}

func isPattern(s string) bool { return len(s) >= 2 && s[0] == '/' && s[len(s)-1] == '/' }

// term reads a class, a class pattern, a fact test or a data call.
func (p *parser) term(where setting) (expr, error) {
	start := p.at
	if strings.HasPrefix(p.rest(), "/") {
		t, err := p.slashedTest(equal)
		return expr{kind: classTest, test: t}, err
	}
	name := p.until(endsName)
	if name == "" || isKeyword(name) {
		p.at = start
		if where == inList && (name != "" || strings.ContainsAny(p.rest()[:1], "!(")) {
			return expr{}, p.fail(start, "and, or, not and parentheses need -S")
		}
		return expr{}, p.expected("a class, a fact test or a data function")
	}
	e := expr{kind: factTest, fact: name}
	isCall := p.take("(")
	if isCall {
		var err error
		if e, err = p.call(name, start); err != nil {
			return expr{}, err
		}
	}
	if where == inCompound {
		p.skipSpace()
	}
	op, ok, err := p.operator()
	switch {
	case err != nil:
		return expr{}, err
	case ok:
		e.test, err = p.operand(op, where)
		return e, err
	case isCall:
		return expr{}, p.expected("a comparison, such as =true, after the field")
	case strings.HasSuffix(name, "/"):
		return expr{}, p.fail(start, "the pattern has no opening /")
	}
	return expr{kind: classTest, test: test{text: name}}, nil
}

// call reads what follows "function(", up to the end of the field's name.
func (p *parser) call(function string, start int) (expr, error) {
	call := Call{Function: function}
	p.skipSpace()
	argument, quoted, err := p.quoted()
	if err != nil {
		return expr{}, err
	}
	if call.Argument = argument; !quoted {
		call.Argument = p.until(endsName)
	}
	if p.skipSpace(); !p.take(")") {
		return expr{}, p.expected(`")" after the function's one argument`)
	}
	if p.take(".") {
		call.Field = p.until(endsName)
	}
	if call.Field == "" {
		return expr{}, p.expected("a field, such as .value, after the call")
	}
	if function == "fact" {
		return p.factCall(call, start)
	}
	if !p.called[call] {
		if p.called == nil {
			p.called = map[Call]bool{}
		}
		p.called[call] = true
		p.calls = append(p.calls, call)
	}
	return expr{kind: dataTest, call: call}, nil
}

func (p *parser) factCall(call Call, start int) (expr, error) {
	e := expr{fact: call.Argument}
	switch call.Field {
	case "value":
		e.kind = factTest
	case "exists":
		e.kind = factExistsTest
	case "value_encoding":
		e.kind = factEncodingTest
	default:
		return expr{}, p.fail(p.at-len(call.Field), "fact() has the fields exists, value and value_encoding")
	}
	if call.Argument == "" {
		return expr{}, p.fail(start, "fact() needs a fact's name")
	}
	return e, nil
}

// operator reads a comparison operator, if one is next.
func (p *parser) operator() (op operator, found bool, err error) {
	start := p.at
	switch {
	case p.take("=~"):
		return like, true, nil
	case p.take("!="):
		op = notEqual
	case p.take("<="), p.take("=<"):
		op = lessOrEqual
	case p.take(">="), p.take("=>"):
		op = greaterOrEqual
	case p.take("=="), p.take("="):
		op = equal
	case p.take("<"):
		op = less
	case p.take(">"):
		op = greater
	default:
		return 0, false, nil
	}
	// Read as a value, the tail of !== or !=~ would make every node differ.
	if p.take("=") || p.take("<") || p.take(">") || p.take("~") {
		return 0, false, p.fail(start, "%s is not an operator; use one of = != < <= > >= =~", p.text[start:p.at])
	}
	return op, true, nil
}

// operand reads the value after an operator in -S or -W.
func (p *parser) operand(op operator, where setting) (test, error) {
	spaced := where == inCompound && p.skipSpace()
	start := p.at
	text, quoted, err := p.quoted()
	switch {
	case err != nil:
		return test{}, err
	case quoted && op == like:
		return p.patternTest(op, text, start)
	case quoted:
		return textTest(op, text), nil
	case where == inCompound && strings.HasPrefix(p.rest(), "/"):
		return p.slashedTest(op)
	}
	text = p.until(func(r rune) bool { return unicode.IsSpace(r) || where == inCompound && r == ')' })
	if spaced && isKeyword(text) {
		p.at = start
		return test{}, p.expected("a value")
	}
	if where == inList && (op == like || isPattern(text)) {
		return p.bareTest(op, text, start)
	}
	if strings.HasPrefix(text, "/") && strings.ContainsAny(text, `^$*?\[{(|`) {
		return test{}, p.fail(start, unclosedPattern)
	}
	if i := strings.IndexAny(text, "()&|"); i >= 0 {
		return test{}, p.fail(start+i, "put a value that holds %c in quotes", text[i])
	}
	if strings.HasSuffix(text, ",") {
		return test{}, p.fail(p.at-1, "terms take no comma between them; put a value that ends in one in quotes")
	}
	return p.bareTest(op, text, start)
}

// quoted reads text between single or double quotes, if that is next. There are
// no escapes, so that Windows paths need none.
func (p *parser) quoted() (text string, found bool, err error) {
	start := p.at
	if !p.take(`'`) && !p.take(`"`) {
		return "", false, nil
	}
	text, _, closed := strings.Cut(p.rest(), p.text[start:p.at])
	if !closed {
		return "", false, p.fail(start, "this quote is never closed")
	}
	p.at += len(text) + 1
	return text, true, nil
}

// slashedTest reads a /pattern/. It ends at the first slash that is not escaped
// and stands before a space, a closing parenthesis or the end.
func (p *parser) slashedTest(op operator) (test, error) {
	start := p.at
	for i := start + 1; i < len(p.text); i++ {
		if p.text[i] == '\\' {
			i++
		} else if p.text[i] == '/' && (i+1 == len(p.text) || strings.IndexByte(") \t\r\n", p.text[i+1]) >= 0) {
			p.at = i + 1
			return p.patternTest(op, p.text[start+1:i], start)
		}
	}
	return test{}, p.fail(start, unclosedPattern)
}

// bareTest makes a test of an unquoted value, which stood at the offset at.
func (p *parser) bareTest(op operator, text string, at int) (test, error) {
	switch {
	case text == "":
		return test{}, p.fail(at, "expected a value after the operator")
	case isPattern(text):
		return p.patternTest(op, text[1:len(text)-1], at)
	case op == like:
		return p.patternTest(op, text, at)
	}
	return textTest(op, text), nil
}

func (p *parser) patternTest(op operator, source string, at int) (test, error) {
	if op == like {
		op = equal
	}
	if op != equal && op != notEqual {
		return test{}, p.fail(at, "a pattern goes with =, != or =~")
	}
	if source == "" {
		return test{}, p.fail(at, "the pattern is empty; /./ matches any text")
	}
	var pattern *regexp.Regexp
	tree, err := syntax.Parse(source, syntax.Perl)
	if err == nil {
		if p.patternBudget -= patternSize(tree); p.patternBudget < 0 {
			return test{}, p.fail(at, "the filter's patterns repeat too much: they expand to more than %d steps", maxPatternSize)
		}
		pattern, err = regexp.Compile(source)
	}
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return test{}, p.fail(at, "bad pattern: %s in %.40q", bad.Code, bad.Expr)
	}
	return test{operator: op, pattern: pattern}, err
}

// patternSize estimates the instructions that a pattern compiles to.
func patternSize(tree *syntax.Regexp) int {
	size := 0
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune) - 1
	}
	for _, sub := range tree.Sub {
		size += patternSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return min(size, maxPatternSize) + 1
}
