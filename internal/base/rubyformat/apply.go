package rubyformat

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Value is an argument of a format.
type Value struct {
	text   string
	isText bool
}

// String returns the value as %s writes it.
func (v Value) String() string { return v.text }

// Text returns a string. A numeric conversion accepts it if it holds a number.
func Text(s string) Value { return Value{text: s, isText: true} }

// Integer returns the whole part of n, which %s writes without a point.
func Integer(n float64) Value { return Value{text: strconv.FormatFloat(math.Trunc(n), 'f', 0, 64)} }

// Float returns a number that %s writes as Ruby does, with a point.
func Float(n float64) Value {
	style := byte('f')
	if size := math.Abs(n); size != 0 && (size < 1e-4 || size >= 1e16) {
		style = 'e'
	}
	mantissa, exponent, hasExponent := strings.Cut(strconv.FormatFloat(n, style, -1, 64), "e")
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	if hasExponent {
		mantissa += "e" + exponent
	}
	return Value{text: mantissa}
}

// Apply formats the values. As in Ruby, those that are left over are ignored. It takes %v for %s,
// because the formats in Choria's descriptions are Go's.
func (f *Format) Apply(values ...Value) (string, error) {
	var out strings.Builder
	next := 0
	for _, p := range f.parts {
		if p.verb == 0 {
			out.WriteString(p.text)
			continue
		}
		if p.argument == 0 {
			next++
			p.argument = next
		}
		if p.name != "" || p.argument > len(values) {
			return "", errors.New("it asks for a value that there is not")
		}
		text, err := p.convert(values[p.argument-1])
		if err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

func (p part) convert(v Value) (string, error) {
	switch {
	case p.verb == 'p' && v.isText:
		return p.pad(strconv.Quote(v.text)), nil
	case p.verb == 'c' && v.isText:
		p.precision = 1
		return p.pad(v.text), nil
	case p.verb == 's' || p.verb == 'v' || p.verb == 'p':
		return p.pad(v.text), nil
	}
	n, err := strconv.ParseFloat(v.text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return "", fmt.Errorf("%%%c needs a number", p.verb)
	}
	switch p.verb {
	case 'c':
		p.precision = unset
		return p.pad(string(rune(min(max(n, -1), utf8.MaxRune+1)))), nil
	case 'e', 'E', 'f', 'g', 'G':
		if p.precision == unset {
			p.precision = 6
		}
		return fmt.Sprintf(p.goFormat(), n), nil
	}
	whole, exact := new(big.Int).SetString(v.text, 10)
	if !exact {
		whole, _ = big.NewFloat(n).Int(nil)
	}
	return p.integer(whole)
}

// pad applies the width and precision to text. Ruby never pads text with zeros.
func (p part) pad(text string) string {
	leftAligned := strings.Contains(p.flags, "-")
	p.verb, p.flags = 's', ""
	if leftAligned {
		p.flags = "-"
	}
	return fmt.Sprintf(p.goFormat(), text)
}

func (p part) integer(n *big.Int) (string, error) {
	isDecimal := strings.IndexByte("diu", p.verb) >= 0
	if !isDecimal && n.Sign() < 0 && !strings.ContainsAny(p.flags, "+ ") {
		return "", fmt.Errorf("%%%c of a negative number needs the flag +", p.verb)
	}
	// Ruby gives no prefix to zero, or to an octal number that already starts with 0.
	if n.Sign() == 0 || p.verb == 'o' && p.precision > len(new(big.Int).Abs(n).Text(8)) {
		p.flags = strings.ReplaceAll(p.flags, "#", "")
	}
	switch {
	case isDecimal:
		p.verb = 'd'
	case p.verb == 'B':
		p.verb = 'b'
		return strings.ToUpper(fmt.Sprintf(p.goFormat(), n)), nil
	}
	return fmt.Sprintf(p.goFormat(), n), nil
}

// goFormat returns the conversion for package fmt.
func (p part) goFormat() string {
	format := "%" + p.flags
	if p.width > 0 {
		format += strconv.Itoa(p.width)
	}
	if p.precision != unset {
		format += "." + strconv.Itoa(p.precision)
	}
	return format + string(p.verb)
}
