// Package rubyformat applies the format strings of Ruby's Kernel#format, such as "mean %.6f s".
// A format may be untrusted text: [Parse] bounds its length, widths and precisions.
package rubyformat

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	// MaxLength is the limit on a format, in bytes.
	MaxLength = 256
	// MaxWidth is the limit on a width or a precision.
	MaxWidth = 100

	digits = "0123456789"
	unset  = -1
)

// A Format is a parsed format string. It is safe for concurrent use.
type Format struct{ parts []part }

// A part is literal text if its verb is 0, and otherwise one conversion.
type part struct {
	text             string
	verb             byte
	flags            string
	width, precision int
	argument         int // argument counts from 1. It is 0 for the next one in turn.
	name             string
}

// Parse checks a format. It refuses a width or precision of *, which nothing would bound.
func Parse(format string) (*Format, error) {
	if len(format) > MaxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	f := &Format{}
	for {
		text, rest, more := strings.Cut(format, "%")
		f.parts = append(f.parts, part{text: text})
		if !more {
			return f, nil
		}
		conversion, rest, err := parseConversion(rest)
		if err != nil {
			return nil, err
		}
		f.parts, format = append(f.parts, conversion), rest
	}
}

// parseConversion reads what follows a %.
func parseConversion(text string) (p part, rest string, err error) {
	if rest, found := strings.CutPrefix(text, "%"); found {
		return part{text: "%"}, rest, nil
	}
	p.precision = unset
	for text != "" && p.verb == 0 && err == nil {
		switch c := text[0]; {
		case strings.IndexByte(" #+-0", c) >= 0:
			p.flags, text = p.flags+text[:1], text[1:]
		case c == '.':
			p.precision, text, err = cutNumber(text[1:])
		case strings.IndexByte(digits, c) >= 0:
			text, err = p.takeWidthOrArgument(text)
		case c == '<':
			p.name, text, _ = strings.Cut(text[1:], ">")
		case c == '{' && strings.Contains(text, "}"):
			p.name, text, _ = strings.Cut(text[1:], "}")
			p.verb = 's'
		case strings.IndexByte("bBdiuoxXeEfgGcpsv", c) >= 0:
			p.verb, text = c, text[1:]
		default:
			err = fmt.Errorf("%+.1q is not supported after %%", text)
		}
	}
	if err == nil && p.verb == 0 {
		err = errors.New("it ends in the middle of a conversion; write %% for a percent sign")
	}
	return p, text, err
}

func (p *part) takeWidthOrArgument(text string) (rest string, err error) {
	n, text, err := cutNumber(text)
	rest, isArgument := strings.CutPrefix(text, "$")
	if isArgument {
		p.argument = n
	} else {
		p.width = n
	}
	return rest, err
}

// cutNumber reads the digits at the start of text. No digits are 0.
func cutNumber(text string) (n int, rest string, err error) {
	rest = strings.TrimLeft(text, digits)
	n, err = strconv.Atoi("0" + text[:len(text)-len(rest)])
	if err != nil || n > MaxWidth {
		return 0, "", fmt.Errorf("a width or precision is above %d", MaxWidth)
	}
	return n, rest, nil
}
