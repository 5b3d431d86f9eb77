package filter

import (
	"strings"
	"unicode"
)

// A termContext says whether a term is in a list (-W) or in an expression (-S). In a
// list, a space always ends a term.
type termContext bool

const (
	inList     termContext = true
	inCompound termContext = false
)

func endsName(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune(`()=<>!&|,;*#'"`, r)
}

func isPattern(s string) bool { return len(s) >= 2 && s[0] == '/' && s[len(s)-1] == '/' }

// term reads a class, a class pattern, a fact test or a data call.
func (p *parser) term(where termContext) (expr, error) {
	start := p.at
	if strings.HasPrefix(p.rest(), "/") {
		t, err := p.slashedTest(equal)
		return expr{kind: classTest, comparison: t}, err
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
		e, err = p.call(name, start)
		if err != nil {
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
		e.comparison, err = p.operand(op, where)
		return e, err
	case isCall:
		return expr{}, p.expected("a comparison, such as =true, after the field")
	case strings.HasSuffix(name, "/"):
		return expr{}, p.fail(start, "the pattern has no opening /")
	}
	return expr{kind: classTest, comparison: comparison{text: name}}, nil
}

// call reads what follows "function(", up to the end of the field's name.
func (p *parser) call(function string, start int) (expr, error) {
	call := Call{Function: function}
	p.skipSpace()
	argument, quoted, err := p.quoted()
	if err != nil {
		return expr{}, err
	}
	call.Argument = argument
	if !quoted {
		call.Argument = p.until(endsName)
	}
	p.skipSpace()
	if !p.take(")") {
		return expr{}, p.expected(`")" after the function's one argument`)
	}
	if p.take(".") {
		call.Field = p.until(endsName)
	}
	if call.Field == "" {
		return expr{}, p.expected("a field, such as .value, after the call")
	}
	if namesFunction(function, "fact") {
		p.loose = p.loose || function != "fact"
		return p.factCall(call, start)
	}
	if strings.EqualFold(function, InputFunction) {
		call.Function = InputFunction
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
	// Without this check, !== or !=~ would be read as != and a value that no node has.
	if p.take("=") || p.take("<") || p.take(">") || p.take("~") {
		return 0, false, p.fail(start, "%s is not an operator; use one of = != < <= > >= =~", p.text[start:p.at])
	}
	return op, true, nil
}

// operand reads the value after an operator in -S or -W.
func (p *parser) operand(op operator, where termContext) (comparison, error) {
	spaced := where == inCompound && p.skipSpace()
	start := p.at
	text, quoted, err := p.quoted()
	switch {
	case err != nil:
		return comparison{}, err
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
		return comparison{}, p.expected("a value")
	}
	if where == inList && (op == like || isPattern(text)) {
		return p.bareTest(op, text, start)
	}
	if strings.HasPrefix(text, "/") && strings.ContainsAny(text, `^$*?\[{(|`) {
		return comparison{}, p.fail(start, unclosedPattern)
	}
	if i := strings.IndexAny(text, "()&|"); i >= 0 {
		return comparison{}, p.fail(start+i, "put a value that holds %c in quotes", text[i])
	}
	if strings.HasSuffix(text, ",") {
		return comparison{}, p.fail(p.at-1, "terms take no comma between them; put a value that ends in one in quotes")
	}
	return p.bareTest(op, text, start)
}

// quoted reads text between single or double quotes, if that is next.
func (p *parser) quoted() (text string, found bool, err error) {
	if !strings.HasPrefix(p.rest(), `'`) && !strings.HasPrefix(p.rest(), `"`) {
		return "", false, nil
	}
	text, length, hasEscapes := unquote(p.rest())
	if length == 0 {
		return "", false, p.fail(p.at, "this quote is never closed")
	}
	p.at += length
	p.loose = p.loose || hasEscapes
	return text, true, nil
}

// bareTest returns the comparison for an unquoted value. at is the value's offset, for
// errors.
func (p *parser) bareTest(op operator, text string, at int) (comparison, error) {
	switch {
	case text == "":
		return comparison{}, p.fail(at, "expected a value after the operator")
	case isPattern(text):
		return p.patternTest(op, text[1:len(text)-1], at)
	case op == like:
		return p.patternTest(op, text, at)
	}
	return textTest(op, text), nil
}
