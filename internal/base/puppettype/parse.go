package puppettype

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxDepth = 64
	// maxLength limits a type's text, also after its aliases are replaced.
	maxLength = 64 << 10
)

// An Aliases function returns the type that a name such as Stdlib::Port stands for.
type Aliases func(name string) (*Type, error)

// Parse reads a type. aliases may be nil.
func Parse(text string, aliases Aliases) (*Type, error) {
	if len(text) > maxLength {
		return nil, errTooLong
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("it is not UTF-8 text")
	}
	p := parser{rest: text, aliases: aliases}
	parsed, err := p.argument(0)
	p.skipSpace()
	switch {
	case err != nil:
		return nil, err
	case parsed.kind != typeArgument:
		return nil, fmt.Errorf("%.64s is not a type, whose name starts with a capital letter", parsed.text)
	case p.rest != "":
		return nil, p.unexpected("the end")
	}
	return parsed.asType, nil
}

var errTooLong = errors.New("it is longer than 64 KiB")

type argumentKind int

const (
	typeArgument argumentKind = iota
	textArgument
	patternArgument
	numberArgument
	booleanArgument
	defaultArgument
	hashArgument
)

// An argument is what can stand between a type's brackets.
type argument struct {
	kind argumentKind
	// text is its source in a standard form, and value is its content without quotes or slashes.
	text, value string
	asType      *Type
	// pairs holds a hash's keys and values in turn.
	pairs []argument
}

type parser struct {
	rest    string
	aliases Aliases
}

func (p *parser) skipSpace() {
	p.rest = strings.TrimLeft(p.rest, " \t\r\n")
	for strings.HasPrefix(p.rest, "#") {
		_, p.rest, _ = strings.Cut(p.rest, "\n")
		p.rest = strings.TrimLeft(p.rest, " \t\r\n")
	}
}

// take consumes a token if it comes next.
func (p *parser) take(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *parser) unexpected(wanted string) error {
	if p.rest == "" {
		return fmt.Errorf("expected %s, found the end", wanted)
	}
	return fmt.Errorf("expected %s, found %.20q", wanted, p.rest)
}

func (p *parser) argument(depth int) (argument, error) {
	switch {
	case depth > maxDepth:
		return argument{}, errors.New("it is nested too deeply")
	case p.take("'"):
		return p.quoted('\'')
	case p.take(`"`):
		return p.quoted('"')
	case p.take("/"):
		return p.pattern()
	case p.take("{"):
		pairs, text, err := p.list("}", depth)
		return argument{kind: hashArgument, text: "{" + text + "}", pairs: pairs}, err
	}
	const wordCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:.+-"
	rest := strings.TrimLeft(p.rest, wordCharacters)
	word := strings.TrimPrefix(p.rest[:len(p.rest)-len(rest)], "::")
	if word == "" {
		return argument{}, p.unexpected("a type or a value")
	}
	p.rest = rest
	switch first := word[0]; {
	case 'A' <= first && first <= 'Z':
		return p.namedType(word, depth)
	case word == "default":
		return argument{kind: defaultArgument, text: word}, nil
	case word == "true" || word == "false":
		return argument{kind: booleanArgument, text: word, value: word}, nil
	case 'a' <= first && first <= 'z' || first == '_':
		return argument{kind: textArgument, text: word, value: word}, nil
	}
	return argument{kind: numberArgument, text: word, value: word}, nil
}

// list reads arguments up to a closing bracket, and also returns their text. Before a closing
// brace they are pairs.
func (p *parser) list(closing string, depth int) (items []argument, text string, err error) {
	var b strings.Builder
	for separator := ""; !p.take(closing); {
		item, err := p.argument(depth + 1)
		if err != nil {
			return nil, "", err
		}
		items = append(items, item)
		b.WriteString(separator + item.text)
		separator = ", "
		switch isKey := closing == "}" && len(items)%2 == 1; {
		case b.Len() > maxLength:
			return nil, "", errTooLong
		case isKey && p.take("=>"):
			separator = " => "
		case isKey:
			return nil, "", p.unexpected("=>")
		case !p.take(",") && !strings.HasPrefix(p.rest, closing):
			return nil, "", p.unexpected("a comma or " + closing)
		}
	}
	if closing == "}" && len(items)%2 == 1 {
		return nil, "", errors.New("a key has no value")
	}
	return items, b.String(), nil
}

func (p *parser) namedType(name string, depth int) (argument, error) {
	var args []argument
	text := name
	if p.take("[") {
		var inside string
		var err error
		args, inside, err = p.list("]", depth)
		if err != nil {
			return argument{}, err
		}
		if len(args) == 0 {
			return argument{}, fmt.Errorf("%.64s has nothing between its brackets", name)
		}
		text += "[" + inside + "]"
	}
	var t *Type
	var err error
	switch {
	case len(text) > maxLength:
		err = errTooLong
	case !strings.Contains(name, "::") || p.aliases == nil:
		t, err = build(name, text, args)
	case args != nil:
		err = fmt.Errorf("the alias %.64s takes no arguments", name)
	default:
		t, err = p.aliases(name)
	}
	if err != nil {
		return argument{}, err
	}
	return argument{kind: typeArgument, text: t.text, asType: t}, nil
}

// quoted reads a string whose opening quote has been taken. An unknown escape keeps its backslash.
func (p *parser) quoted(quote byte) (argument, error) {
	escapes := map[byte]byte{'\\': '\\', '\'': '\''}
	if quote == '"' {
		escapes = map[byte]byte{'\\': '\\', '\'': '\'', '"': '"', '$': '$', 'n': '\n', 'r': '\r', 't': '\t', 's': ' '}
	}
	var value []byte
	for i := 0; i < len(p.rest); i++ {
		c := p.rest[i]
		if c == quote {
			p.rest = p.rest[i+1:]
			text := "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(string(value)) + "'"
			return argument{kind: textArgument, text: text, value: string(value)}, nil
		}
		if c == '\\' && i+1 < len(p.rest) && escapes[p.rest[i+1]] != 0 {
			i++
			c = escapes[p.rest[i]]
		}
		value = append(value, c)
	}
	return argument{}, errors.New("a string has no closing quote")
}

// pattern reads a regular expression whose opening slash has been taken.
func (p *parser) pattern() (argument, error) {
	for i := 0; i < len(p.rest); i++ {
		switch p.rest[i] {
		case '\\':
			i++
		case '/':
			value := p.rest[:i]
			p.rest = p.rest[i+1:]
			return argument{kind: patternArgument, text: "/" + value + "/", value: value}, nil
		}
	}
	return argument{}, errors.New("a pattern has no closing /")
}

// integer reads a number as Puppet does, where 0x starts a hexadecimal one and 0 an octal one.
func integer(text string) (int64, error) { return strconv.ParseInt(text, 0, 64) }

func float(text string) (float64, error) {
	if n, err := integer(text); err == nil {
		return float64(n), nil
	}
	return strconv.ParseFloat(text, 64)
}
