package fleet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kballard/go-shellquote"

	"example.org/muster/facts"
	"example.org/muster/filter"
)

// A Query is the text of a filter box: an expression as for -S, then any filter flags as mco takes
// them. Either part may be left out, as in "role=web and not canary", or "role=web -A service".
type Query struct {
	// Text is what was typed, without the spaces at its ends.
	Text string
	Spec filter.Spec
	// CallsFunctions is true if nodes must be asked to evaluate the query.
	CallsFunctions bool
}

// A QueryError says where the text of a filter box is malformed.
type QueryError struct {
	Message string
	// Before, At and After make up the text. At is the word in error, and is empty at the end.
	Before, At, After string
}

func (e *QueryError) Error() string {
	return fmt.Sprintf("column %d: %s", utf8.RuneCountInString(e.Before)+1, e.Message)
}

func errorAt(text string, offset int, message string) *QueryError {
	offset = min(offset, len(text))
	word := firstWord(text[offset:])
	return &QueryError{Message: message, Before: text[:offset], At: word, After: text[offset+len(word):]}
}

func firstWord(text string) string {
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end]
	}
	return text
}

// ParseQuery reads the text of a filter box. Empty text selects every node. Every error is a
// [*QueryError].
func ParseQuery(text string) (Query, error) {
	q := Query{Text: strings.TrimSpace(text)}
	for i, it := range splitItems(text) {
		value, offset := it.value(text)
		if i == 0 && value == "" && offset == it.end {
			continue
		}
		var alone filter.Spec
		list := listOf(&alone, it.flag)
		if list == nil {
			return q, errorAt(text, it.start-len(it.flag), "expected one of -F -C -A -I -W -S, and a space after it")
		}
		*list = []string{value}
		_, err := filter.Parse(alone)
		if syntax, ok := errors.AsType[*filter.SyntaxError](err); ok {
			runes := []rune(value)
			before := string(runes[:max(0, min(syntax.Column-1, len(runes)))])
			return q, errorAt(text, offset+len(before), syntax.Message)
		}
		list = listOf(&q.Spec, it.flag)
		*list = append(*list, value)
	}
	parsed, err := filter.Parse(q.Spec)
	if err != nil {
		return q, errorAt(text, 0, err.Error())
	}
	q.CallsFunctions = len(parsed.Calls()) > 0
	return q, nil
}

// shortFlag returns the short form of a filter flag, and any other word unchanged.
func shortFlag(word string) string {
	for _, forms := range [][]string{
		{"-F", "--with-fact", "--wf"}, {"-C", "--with-class", "--wc"}, {"-A", "--with-agent", "--wa"},
		{"-I", "--with-identity", "--wi"}, {"-W", "--with"}, {"-S", "--select"},
	} {
		if slices.Contains(forms, word) {
			return forms[0]
		}
	}
	return word
}

// listOf returns the list that a flag adds to, or nil if it is no filter flag.
func listOf(spec *filter.Spec, flag string) *[]string {
	return map[string]*[]string{
		"-F": &spec.Facts, "-C": &spec.Classes, "-A": &spec.Agents,
		"-I": &spec.Identities, "-W": &spec.With, "-S": &spec.Select,
	}[shortFlag(flag)]
}

// An item is a flag, and the offsets of the text between it and the next flag.
type item struct {
	flag       string
	start, end int
}

// splitItems cuts text at its flags. The first item is the expression before them, as a -S.
func splitItems(text string) []item {
	items := []item{{flag: "-S", end: len(text)}}
	for i := 0; i < len(text); i++ {
		c := text[i]
		startsWord := i == 0 || strings.IndexByte(" \t\r\n", text[i-1]) >= 0
		switch {
		case (c == '"' || c == '\'') && (startsWord || strings.IndexByte("=<>~(", text[i-1]) >= 0):
			i += max(0, filter.QuotedLength(text[i:])-1)
		case c == '-' && startsWord && !endsInOperator(text[:i]):
			flag := firstWord(text[i:])
			items[len(items)-1].end = i
			items = append(items, item{flag, i + len(flag), len(text)})
			i += len(flag) - 1
		}
	}
	return items
}

func endsInOperator(text string) bool {
	last, _ := utf8.DecodeLastRuneInString(strings.TrimSpace(text))
	return strings.ContainsRune("=<>~", last)
}

// value returns an item's argument, without the quotes that a shell would remove, and its offset.
func (it item) value(text string) (value string, offset int) {
	value = strings.TrimLeftFunc(text[it.start:it.end], unicode.IsSpace)
	offset = it.end - len(value)
	value = strings.TrimSpace(value)
	quote := strings.IndexAny(value, `'"`)
	flag := shortFlag(it.flag)
	// An expression has quotes of its own.
	if quote < 0 || it.start == 0 || quote > 0 && (flag == "-S" || flag == "-W") {
		return value, offset
	}
	words, err := shellquote.Split(value)
	if err != nil || len(words) != 1 {
		return value, offset
	}
	if quote == 0 {
		offset++
	}
	return words[0], offset
}

// FactQuery returns the text of a query for the nodes whose fact has a value, as [Snapshot.Count]
// gives it. It returns "" if no filter can name the fact.
func FactQuery(path, value string) string {
	term := factTerm(path)
	if term == "" {
		return ""
	}
	return term + "=" + valueTerm(value)
}

// SameValueQuery is [FactQuery] for a value that is one text, number or boolean. Otherwise it returns "".
func SameValueQuery(path string, value facts.Value) string {
	if !slices.Contains([]facts.Kind{facts.Text, facts.Number, facts.Bool}, value.Kind()) {
		return ""
	}
	return FactQuery(path, value.String())
}

// NodeQuery returns the text of a query for one node.
func NodeQuery(identity string) string { return "-I " + flagValue(identity) }

// ClassQuery returns the text of a query for the nodes that have a class.
func ClassQuery(class string) string {
	if isPlain(class) {
		return class
	}
	return "-C /^" + patternFor(class) + "$/"
}

// AgentQuery returns the text of a query for the nodes that have an agent.
func AgentQuery(agent string) string { return "-A " + flagValue(agent) }

func flagValue(name string) string {
	if isPlain(name) {
		return name
	}
	return "/^" + patternFor(name) + "$/"
}

// isPlain reports whether a word means itself anywhere in a query.
func isPlain(word string) bool {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.:-+@", r)
	}
	isKeyword := slices.Contains([]string{"and", "or", "not"}, strings.ToLower(word))
	return word != "" && word[0] != '-' && !isKeyword && !strings.ContainsFunc(word, special)
}

// factTerm returns "" for a name that cannot be quoted.
func factTerm(path string) string {
	if isPlain(path) {
		return path
	}
	if quoted, ok := filter.Quote(path); ok {
		return "fact(" + quoted + ").value"
	}
	return ""
}

func valueTerm(value string) string {
	start, hasMark := strings.CutSuffix(value, cutMark)
	switch {
	case hasMark && len(start) > maxValueSize-utf8.UTFMax: // A shorter value ends in the mark by itself.
		return "/^" + patternFor(start) + "/"
	case isPlain(value):
		return value
	case strings.ContainsFunc(value, unicode.IsControl) || strings.Contains(value, `"`):
		return "/^" + patternFor(value) + "$/"
	}
	return `"` + value + `"`
}

// patternFor returns a pattern that matches text, and has no character that could end it in a query.
func patternFor(text string) string {
	var pattern strings.Builder
	for _, r := range text {
		if unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(`/'"`, r) {
			fmt.Fprintf(&pattern, `\x{%x}`, r)
		} else {
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return pattern.String()
}
