package vercmp

import (
	"cmp"
	"strings"
)

// An rpmKind is a kind of segment in an RPM's version. The kinds are in ascending order.
type rpmKind int

const (
	rpmTilde rpmKind = iota
	rpmEnd
	rpmCaret
	rpmLetters
	rpmNumber
)

// compareRPM compares versions, or releases, segment by segment.
func compareRPM(a, b string) int {
	for {
		kind, x, restA := nextRPMSegment(a)
		otherKind, y, restB := nextRPMSegment(b)
		order := strings.Compare(x, y)
		if kind == rpmNumber {
			order = compareNumbers(x, y)
		}
		order = cmp.Or(cmp.Compare(kind, otherKind), order)
		if order != 0 || kind == rpmEnd {
			return order
		}
		a, b = restA, restB
	}
}

// nextRPMSegment skips separators, which have no order, and reads one segment.
func nextRPMSegment(s string) (kind rpmKind, text, rest string) {
	s = strings.TrimLeft(s, ".+_-")
	switch {
	case s == "":
		return rpmEnd, "", ""
	case s[0] == '~':
		return rpmTilde, "", s[1:]
	case s[0] == '^':
		return rpmCaret, "", s[1:]
	case isDigit(s[0]):
		text, rest = span(s, isDigit)
		return rpmNumber, text, rest
	}
	text, rest = span(s, isLetter)
	return rpmLetters, text, rest
}
