package filter

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
)

// maxPatternSize bounds the compiled size of all the patterns in a filter: a
// few bytes such as a{1000} become a thousand instructions.
const maxPatternSize = 100_000

const unclosedPattern = "the pattern has no closing / (it takes no flags); put plain text that starts with / in quotes"

// slashedTest reads a /pattern/. The pattern ends at the first unescaped slash that is
// followed by a space, a closing parenthesis or the end of the text.
func (p *parser) slashedTest(op operator) (comparison, error) {
	start := p.at
	for i := start + 1; i < len(p.text); i++ {
		if p.text[i] == '\\' {
			i++
		} else if p.text[i] == '/' && (i+1 == len(p.text) || strings.IndexByte(") \t\r\n", p.text[i+1]) >= 0) {
			p.at = i + 1
			return p.patternTest(op, p.text[start+1:i], start)
		}
	}
	return comparison{}, p.fail(start, unclosedPattern)
}

func (p *parser) patternTest(op operator, source string, at int) (comparison, error) {
	if op == like {
		op = equal
	}
	if op != equal && op != notEqual {
		return comparison{}, p.fail(at, "a pattern goes with =, != or =~")
	}
	if source == "" {
		return comparison{}, p.fail(at, "the pattern is empty; /./ matches any text")
	}
	var pattern *regexp.Regexp
	tree, err := syntax.Parse(source, syntax.Perl)
	if err == nil {
		p.patternBudget -= patternSize(tree)
		if p.patternBudget < 0 {
			return comparison{}, p.fail(at, "the filter's patterns repeat too much: they expand to more than %d steps",
				maxPatternSize)
		}
		pattern, err = regexp.Compile(source)
	}
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return comparison{}, p.fail(at, "bad pattern: %s in %.40q", bad.Code, bad.Expr)
	}
	return comparison{operator: op, pattern: pattern}, err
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
