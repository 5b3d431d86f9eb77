package filter

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"example.org/muster/facts"
)

type operator uint8

const (
	equal operator = iota
	notEqual
	less
	lessOrEqual
	greater
	greaterOrEqual
	like // like exists only during parsing, and becomes equal with a pattern.
)

// A comparison is the right-hand side of a term: an operator and its operand.
type comparison struct {
	operator operator
	text     string
	pattern  *regexp.Regexp // pattern, if set, is used instead of text by equal and notEqual.

	// These record whether text can be ordered as a version or as a number.
	isVersion, isNumber bool
	number              float64
}

func textTest(op operator, text string) comparison {
	t := comparison{operator: op, text: text, isVersion: isVersion(text)}
	t.number, t.isNumber = parseNumber(text)
	return t
}

// holds tests a value that exists. For a list it tests the items, and for a map the
// keys. One match is enough, except that != requires that none is equal.
func (t *comparison) holds(v facts.Value) bool {
	found := false
	switch v.Kind() {
	case facts.List, facts.Map:
		for i, n := 0, v.Len(); i < n && !found; i++ {
			key, item := v.At(i)
			if v.Kind() == facts.Map {
				found = t.matches(key, facts.Text)
			} else if kind := item.Kind(); kind != facts.List && kind != facts.Map {
				found = t.matches(item.String(), kind)
			}
		}
	default:
		found = t.matches(v.String(), v.Kind())
	}
	return found != (t.operator == notEqual)
}

// matches tests one scalar. It leaves the negation of != to its caller.
func (t *comparison) matches(text string, kind facts.Kind) bool {
	if t.operator == equal || t.operator == notEqual {
		return t.equals(text)
	}
	if kind == facts.Null {
		return false
	}
	switch order := t.compare(text, kind); t.operator {
	case less:
		return order < 0
	case lessOrEqual:
		return order <= 0
	case greater:
		return order > 0
	default:
		return order >= 0
	}
}

func (t *comparison) equals(text string) bool {
	if t.pattern != nil {
		return t.pattern.MatchString(text)
	}
	return text == t.text
}

// compare returns the order of a value relative to the operand, as cmp.Compare does.
func (t *comparison) compare(text string, kind facts.Kind) int {
	// Two whole numbers are compared as versions, so that large ones are not rounded.
	wantNumber := kind == facts.Number && t.isNumber && (!isDigits(text) || !isDigits(t.text))
	if !wantNumber && t.isVersion && isVersion(text) {
		return compareVersions(text, t.text)
	}
	if t.isNumber {
		if number, ok := parseNumber(text); ok {
			return cmp.Compare(number, t.number)
		}
	}
	return strings.Compare(text, t.text)
}

func isDigits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return s != ""
}

func isVersion(s string) bool {
	for {
		part, rest, more := strings.Cut(s, ".")
		if !more || !isDigits(part) {
			return isDigits(part)
		}
		s = rest
	}
}

// compareVersions compares the numbers between the dots from left to right. A missing
// number counts as zero.
func compareVersions(a, b string) int {
	for a != "" || b != "" {
		var x, y string
		x, a, _ = strings.Cut(a, ".")
		y, b, _ = strings.Cut(b, ".")
		x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
		if order := cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y)); order != 0 {
			return order
		}
	}
	return 0
}

// parseNumber reads decimal notation. It checks the syntax itself, because ParseFloat
// also accepts "Inf" and hexadecimal, and allocates an error for other text.
func parseNumber(s string) (float64, bool) {
	mantissa := unsigned(s)
	if e := strings.IndexAny(mantissa, "eE"); e >= 0 {
		if !isDigits(unsigned(mantissa[e+1:])) {
			return 0, false
		}
		mantissa = mantissa[:e]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if whole == "" && fraction == "" || whole != "" && !isDigits(whole) || fraction != "" && !isDigits(fraction) {
		return 0, false
	}
	number, err := strconv.ParseFloat(s, 64)
	return number, err == nil
}

func unsigned(s string) string {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:]
	}
	return s
}
