package playbook

import (
	"errors"
	"strings"

	"example.org/muster/facts"
	"example.org/muster/filter"
)

// An expression is a template in the language of -S. Each value goes in between
// quotes, so that it can only ever be one operand.
type expression struct{ template }

func quote(text string) (string, error) {
	for _, mark := range []string{`'`, `"`} {
		if !strings.Contains(text, mark) {
			return mark + text + mark, nil
		}
	}
	return "", errors.New(`holds both ' and ", which a filter cannot quote`)
}

func (e expression) text(resolve resolver) (string, error) { return e.join(resolve, quote) }

func (e expression) parse(resolve resolver) (*filter.Filter, error) {
	text, err := e.text(resolve)
	if err != nil {
		return nil, err
	}
	return filter.Parse(filter.Spec{Select: []string{text}})
}

// checkSyntax parses the expression with placeholder values. It refuses a reference inside
// quotes, a pattern or a word, where quoting could not contain the value. The placeholders
// are chosen so that one of them breaks the syntax in each of those places.
func (e expression) checkSyntax() (*filter.Filter, error) {
	if len(e.references) == 0 {
		return e.parse(nil)
	}
	var parsed *filter.Filter
	for _, placeholder := range []string{`x' / () x`, `x" / () x`} {
		var err error
		parsed, err = e.parse(func(reference) (facts.Value, error) { return facts.NewText(placeholder), nil })
		if err != nil {
			return nil, errors.New("the expression is malformed, " +
				"or a reference in it is not a whole value or argument; " +
				"write NAME=${{ ... }} with no quotes around the reference (" + syntaxMessage(err) + ")")
		}
	}
	return parsed, nil
}

func syntaxMessage(err error) string {
	if bad, ok := errors.AsType[*filter.SyntaxError](err); ok {
		return bad.Message
	}
	return err.Error()
}

// holdsFor tests a reply's fields as a filter tests facts.
func holdsFor(condition *filter.Filter, reply facts.Set) bool {
	verdict, err := condition.Match(&filter.Node{Facts: reply})
	return err == nil && verdict == filter.Yes
}
