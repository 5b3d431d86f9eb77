package puppettype

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

const maxInstructions = 100_000

// compileRuby compiles a regular expression in Ruby's syntax, and returns the size of its program.
// Unlike in Ruby, ^ and $ match only at the ends of the text, so that a second line cannot pass
// unchecked.
func compileRuby(source string) (*regexp.Regexp, int64, error) {
	fail := func(err error) (*regexp.Regexp, int64, error) {
		return nil, 0, fmt.Errorf("the pattern /%.80s/ cannot be used: %w", source, err)
	}
	translated, err := translate(source)
	if err != nil {
		return fail(err)
	}
	parsed, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return fail(fmt.Errorf("%w (look-around and back-references are not supported)", err))
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil || len(program.Inst) > maxInstructions {
		return fail(errors.New("it is too large"))
	}
	pattern, err := regexp.Compile(translated)
	if err != nil {
		return fail(err)
	}
	return pattern, int64(len(program.Inst)), nil
}

// translate rewrites what Go spells differently, and refuses what Go would silently read another way.
func translate(rest string) (string, error) {
	var b strings.Builder
	for inClass := false; rest != ""; {
		var out string
		taken := 1
		switch {
		case rest[0] == '\\' && len(rest) > 1:
			out, taken = translateEscape(rest, inClass)
		case inClass && strings.HasPrefix(rest, "[:") && strings.Contains(rest, ":]"):
			taken = strings.Index(rest, ":]") + len(":]")
			out = rest[:taken]
		case inClass && (rest[0] == '[' || strings.HasPrefix(rest, "&&")):
			return "", errors.New("nested and intersected character classes are not supported")
		case !inClass && strings.HasPrefix(rest, "{,"):
			out = "{0"
		case !inClass && strings.HasPrefix(rest, "(?"):
			taken = len(rest) - len(strings.TrimLeft(rest[len("(?"):], "im-"))
			out = strings.ReplaceAll(rest[:taken], "m", "s") // Ruby's flag m lets a dot match a line break.
		default:
			out = rest[:1]
			inClass = rest[0] == '[' || inClass && rest[0] != ']'
		}
		b.WriteString(out)
		rest = rest[taken:]
	}
	return b.String(), nil
}

func translateEscape(text string, inClass bool) (out string, taken int) {
	const unicodeEscape = len(`\u0000`)
	switch c := text[1]; {
	case c == 'h' && inClass:
		return "[:xdigit:]", 2
	case c == 'h':
		return "[[:xdigit:]]", 2
	case c == 'H' && !inClass:
		return "[^[:xdigit:]]", 2
	case c == 'Z' && !inClass:
		return `\n?\z`, 2
	case c == 'e':
		return `\x1b`, 2
	case c == 'u' && len(text) >= unicodeEscape:
		return `\x{` + text[2:unicodeEscape] + "}", unicodeEscape
	}
	return text[:2], 2
}
