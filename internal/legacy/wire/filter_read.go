package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"example.org/muster/filter"
	"example.org/muster/internal/legacy/plain"
)

// ReadFilter translates a request's filter into Muster's. It never drops a part, and never
// lets a value be read as syntax. A filter that cannot be translated exactly is an error.
func ReadFilter(v plain.Value) (filter.Spec, error) {
	kinds, ok := v.(plain.Hash)
	if !ok {
		return filter.Spec{}, errors.New("the request has no filter")
	}
	var t translator
	for _, p := range kinds {
		kind, _ := plain.Text(p.Key)
		items, ok := p.Value.(plain.Array)
		// Ruby's discovery repeats the envelope's collective here.
		if !ok && kind != "collective" {
			t.fail("a list of %.40q", kind)
		}
		for _, item := range items {
			t.add(kind, item)
		}
	}
	if t.err != nil {
		return filter.Spec{}, t.err
	}
	return t.spec, nil
}

// A translator keeps its first error, so that its methods compose.
type translator struct {
	spec filter.Spec
	err  error
}

func (t *translator) fail(format string, args ...any) string {
	if t.err == nil {
		t.err = fmt.Errorf("the filter cannot be read: expected "+format, args...)
	}
	return ""
}

func (t *translator) add(kind string, item plain.Value) {
	switch kind {
	case "identity":
		t.spec.Identities = append(t.spec.Identities, t.name(item))
	case "cf_class", "puppet_class":
		t.spec.Classes = append(t.spec.Classes, t.name(item))
	case "agent":
		if item != plain.String("mcollective") { // In MCollective, this name matches every node.
			t.spec.Agents = append(t.spec.Agents, t.name(item))
		}
	case "fact":
		term, _ := item.(plain.Hash)
		test := t.comparison(t.text(term.Get("operator")), term.Get("value"))
		t.spec.Select = append(t.spec.Select, t.word(t.text(term.Get("fact")))+test)
	case "compound":
		tokens, _ := item.(plain.Array)
		words := make([]string, len(tokens))
		for i, token := range tokens {
			words[i] = t.token(token)
		}
		t.spec.Select = append(t.spec.Select, strings.Join(words, " "))
	default:
		t.fail("a known kind of filter, found %.40q", kind)
	}
}

func (t *translator) text(v plain.Value) string {
	switch v.(type) {
	case plain.Number, plain.Bool:
		return string(plain.ToJSON(v))
	}
	text, ok := plain.Text(v)
	if !ok {
		return t.fail("text")
	}
	return text
}

// name reads an identity, a class or an agent, which may be a pattern.
func (t *translator) name(v plain.Value) string {
	if re, ok := v.(plain.Regexp); ok {
		return t.regexp(re)
	}
	name := t.text(v)
	if name != strings.TrimSpace(name) {
		return t.fail("a name, found %.40q", name)
	}
	return name
}

// word returns s if an expression would read it as one name, and otherwise fails.
func (t *translator) word(s string) string {
	syntax := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`()=<>!&|'"`, r) }
	if s == "" || s[0] == '/' || strings.ContainsFunc(s, syntax) || slices.Contains([]string{"and", "or", "not"}, s) {
		return t.fail("a name, found %.40q", s)
	}
	return s
}

func (t *translator) quote(s string) string {
	quoted, ok := filter.Quote(s)
	if !ok {
		return t.fail("a value with at most one kind of quote")
	}
	return quoted
}

// pattern puts source between slashes, with none inside that could end it.
func (t *translator) pattern(source string) string {
	out, escaped := []byte{'/'}, false
	for _, c := range []byte(source) {
		if c == '/' && !escaped {
			out = append(out, '\\')
		}
		out, escaped = append(out, c), c == '\\' && !escaped
	}
	if escaped {
		return t.fail("a pattern that does not end in a backslash")
	}
	return string(append(out, '/'))
}

func (t *translator) regexp(re plain.Regexp) string {
	if strings.Contains(re.Flags, "x") {
		return t.fail("a pattern without the flag x")
	}
	if re.Flags != "" {
		re.Source = "(?" + strings.Replace(re.Flags, "m", "s", 1) + ")" + re.Source
	}
	return t.pattern(re.Source)
}

func cutSlashes(s string) (source string, found bool) {
	if len(s) > 2 && s[0] == '/' && s[len(s)-1] == '/' {
		return s[1 : len(s)-1], true
	}
	return s, false
}

// comparison returns an operator and its operand.
func (t *translator) comparison(operator string, operand plain.Value) string {
	if operator == "!=~" {
		operator = "!="
	}
	if re, ok := operand.(plain.Regexp); ok && (operator == "=~" || operator == "!=") {
		return operator + t.regexp(re)
	}
	value := t.text(operand)
	source, slashed := cutSlashes(value)
	switch operator {
	case "=~":
		return operator + t.pattern(source)
	case "=", "!=":
		if slashed {
			return operator + t.pattern(source)
		}
	case "==", "<", "<=", "=<", ">", ">=", "=>":
	default:
		return t.fail("an operator, found %.40q", operator)
	}
	return operator + t.quote(value)
}

// token reads one element of a compound filter.
func (t *translator) token(v plain.Value) string {
	token, _ := v.(plain.Hash)
	if len(token) != 1 {
		return t.fail("one token at a time")
	}
	switch kind := t.text(token[0].Key); kind {
	case "and", "or", "not", "(", ")":
		return kind
	case "statement":
		return t.statement(t.text(token[0].Value))
	case "fstatement":
		call, _ := token[0].Value.(plain.Hash)
		argument := ""
		if params := call.Get("params"); params != nil {
			argument = t.quote(t.text(params))
		}
		function := strings.TrimSuffix(strings.ToLower(t.word(t.text(call.Get("name")))), "_data")
		return function + "(" + argument + ")." + t.word(t.text(call.Get("value"))) +
			t.comparison(t.text(call.Get("operator")), call.Get("r_compare"))
	default:
		return t.fail("a known token, found %.40q", kind)
	}
}

// statement reads a class or a fact test, from which Ruby has taken any quotes.
func (t *translator) statement(s string) string {
	if source, ok := cutSlashes(s); ok {
		return t.pattern(source)
	}
	at := strings.IndexAny(s, "=<>!")
	if at < 0 {
		return t.word(s)
	}
	value := strings.TrimLeft(s[at:], "=<>!~")
	return t.word(s[:at]) + t.comparison(s[at:len(s)-len(value)], plain.String(value))
}
