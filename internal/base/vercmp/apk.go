package vercmp

import (
	"cmp"
	"slices"
	"strings"
)

// An apkKind is a kind of part in an Alpine version, whose form apk-package(5) gives as
// number{.number}...{letter}{_suffix{number}}...{~hash}{-r#}. Where two versions first
// differ in kind, the one with the later kind in this list is the newer.
type apkKind int

const (
	apkInvalid apkKind = iota
	apkPrerelease
	apkEnd
	apkRevision
	apkHash
	apkSuffixNumber
	apkPostrelease
	apkLetter
	apkNumber
	apkFirstNumber
	apkStart
)

// An apkPart is one part of a version, and the text that follows it.
type apkPart struct {
	kind       apkKind
	text, rest string
}

// apkSuffixRank returns the position of a suffix in ascending order, or -1.
func apkSuffixRank(suffix string) int {
	return slices.Index([]string{"alpha", "beta", "pre", "rc", "cvs", "svn", "git", "hg", "p"}, suffix)
}

// next returns the part after p. It is apkInvalid if that part may not follow p.
func (p apkPart) next() apkPart {
	s := p.rest
	afterNumber := p.kind == apkNumber || p.kind == apkFirstNumber
	afterSuffix := p.kind == apkPrerelease || p.kind == apkPostrelease
	read := func(kind apkKind, prefix int, accept func(byte) bool) apkPart {
		text, rest := span(s[prefix:], accept)
		if text == "" {
			return apkPart{}
		}
		return apkPart{kind, text, rest}
	}
	switch {
	case p.kind == apkStart:
		return read(apkFirstNumber, 0, isDigit)
	case s == "":
		return apkPart{kind: apkEnd}
	case p.kind == apkRevision:
		return apkPart{}
	case strings.HasPrefix(s, "-r"):
		return read(apkRevision, 2, isDigit)
	case p.kind == apkHash:
		return apkPart{}
	case s[0] == '~':
		return read(apkHash, 1, func(c byte) bool { return isDigit(c) || 'a' <= c && c <= 'f' })
	case s[0] == '_':
		suffix := read(apkPostrelease, 1, isLetter)
		if rank := apkSuffixRank(suffix.text); rank < 0 {
			suffix.kind = apkInvalid
		} else if rank <= apkSuffixRank("rc") {
			suffix.kind = apkPrerelease
		}
		return suffix
	case afterSuffix:
		return read(apkSuffixNumber, 0, isDigit)
	case afterNumber && s[0] == '.':
		return read(apkNumber, 1, isDigit)
	case afterNumber && 'a' <= s[0] && s[0] <= 'z':
		return apkPart{apkLetter, s[:1], s[1:]}
	}
	return apkPart{}
}

func validAPK(version string) bool {
	p := apkPart{kind: apkStart, rest: version}
	for p.kind != apkEnd && p.kind != apkInvalid {
		p = p.next()
	}
	return p.kind == apkEnd
}

// compareAPK compares two valid versions.
func compareAPK(value, operand string) int {
	if !strings.Contains(operand, "-r") {
		value, _ = cutRelease(value)
	}
	a, b := apkPart{kind: apkStart, rest: value}, apkPart{kind: apkStart, rest: operand}
	for a.kind != apkEnd {
		a, b = a.next(), b.next()
		if order := a.compare(b); order != 0 {
			return order
		}
	}
	return 0
}

func (p apkPart) compare(other apkPart) int {
	switch {
	case p.kind != other.kind:
		return cmp.Compare(p.kind, other.kind)
	case p.kind == apkPrerelease || p.kind == apkPostrelease:
		return cmp.Compare(apkSuffixRank(p.text), apkSuffixRank(other.text))
	case p.kind == apkLetter || p.kind == apkHash:
		return strings.Compare(p.text, other.text)
	case p.kind == apkNumber && (p.text[0] == '0' || other.text[0] == '0'):
		// A leading zero makes the number a decimal fraction, so 1.09 is below 1.1.
		return strings.Compare(p.text, other.text)
	}
	return compareNumbers(p.text, other.text)
}
