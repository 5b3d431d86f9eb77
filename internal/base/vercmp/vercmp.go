// Package vercmp orders software versions, either by the rules of one package manager
// or by general rules for versions whose origin is not known.
package vercmp

import (
	"cmp"
	"strings"
)

// A Scheme is a set of rules for ordering versions.
type Scheme string

// The schemes. Any other Scheme orders as General does.
const (
	// General is like Dpkg, with three differences. A missing number counts as 0, so 5.4
	// equals 5.4.0. Every hyphen starts a part of the release, as in 5.15.0-107-generic.
	// A leading "v" is ignored.
	General Scheme = ""
	Dpkg    Scheme = "dpkg"
	RPM     Scheme = "rpm"
	APK     Scheme = "apk"
)

// Compare returns the order of value relative to operand, as [cmp.Compare] does. If operand
// has no epoch, or no release, that of value is ignored. ok is false unless both are
// versions. Compare does not allocate.
func (s Scheme) Compare(value, operand string) (order int, ok bool) {
	if !s.Valid(value) || !s.Valid(operand) {
		return 0, false
	}
	if s == APK {
		return compareAPK(value, operand), true
	}
	valueEpoch, value := cutEpoch(value)
	operandEpoch, operand := cutEpoch(operand)
	if order = compareNumbers(valueEpoch, operandEpoch); order != 0 && operandEpoch != "" {
		return order, true
	}
	switch s {
	case Dpkg:
		return compareWithRelease(value, operand, compareDpkg), true
	case RPM:
		return compareWithRelease(value, operand, compareRPM), true
	}
	return compareGeneral(value, operand), true
}

// Valid reports whether text is a version in this scheme.
func (s Scheme) Valid(text string) bool {
	if s == APK {
		return validAPK(text)
	}
	epoch, text := cutEpoch(text)
	for i := range len(text) {
		c := text[i]
		isInnerColon := c == ':' && s == Dpkg && epoch != ""
		if !isDigit(c) && !isLetter(c) && strings.IndexByte(".+~^_-", c) < 0 && !isInnerColon {
			return false
		}
	}
	if s != Dpkg && s != RPM {
		text = strings.TrimPrefix(text, "v")
	}
	// An RPM's version may start with a letter, but a word such as "absent" is no version.
	return text != "" && isDigit(text[0]) || s == RPM && strings.ContainsAny(text, "0123456789")
}

// cutEpoch splits EPOCH:REST. The epoch is empty if there is none.
func cutEpoch(version string) (epoch, rest string) {
	digits, rest := span(version, isDigit)
	if digits != "" && strings.HasPrefix(rest, ":") {
		return digits, rest[1:]
	}
	return "", version
}

// compareWithRelease compares two of VERSION[-RELEASE], in which the last hyphen starts the release.
func compareWithRelease(value, operand string, compare func(a, b string) int) int {
	value, valueRelease := cutRelease(value)
	operand, operandRelease := cutRelease(operand)
	order := compare(value, operand)
	if order != 0 || operandRelease == "" {
		return order
	}
	return compare(valueRelease, operandRelease)
}

func cutRelease(version string) (upstream, release string) {
	if i := strings.LastIndexByte(version, '-'); i >= 0 {
		return version[:i], version[i+1:]
	}
	return version, ""
}

// compareGeneral compares the leading numbers, and then each of the operand's parts
// between hyphens.
func compareGeneral(value, operand string) int {
	value, operand = strings.TrimPrefix(value, "v"), strings.TrimPrefix(operand, "v")
	var a, b string
	for more := true; more; {
		a, value = span(value, isDigit)
		b, operand = span(operand, isDigit)
		if order := compareNumbers(a, b); order != 0 {
			return order
		}
		var valueGoesOn, operandGoesOn bool
		value, valueGoesOn = cutDot(value)
		operand, operandGoesOn = cutDot(operand)
		more = valueGoesOn || operandGoesOn
	}
	for more := true; more; {
		a, value, _ = strings.Cut(value, "-")
		b, operand, more = strings.Cut(operand, "-")
		if order := compareDpkg(a, b); order != 0 {
			return order
		}
	}
	return 0
}

// cutDot removes a leading dot, if a digit follows it.
func cutDot(s string) (rest string, found bool) {
	if len(s) > 1 && s[0] == '.' && isDigit(s[1]) {
		return s[1:], true
	}
	return s, false
}

// compareNumbers compares two runs of digits of any length. An empty run is 0.
func compareNumbers(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// span splits s after the leading bytes that accept is true of.
func span(s string, accept func(byte) bool) (run, rest string) {
	i := 0
	for i < len(s) && accept(s[i]) {
		i++
	}
	return s[:i], s[i:]
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
