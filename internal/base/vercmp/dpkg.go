package vercmp

import "cmp"

// compareDpkg compares upstream versions, or revisions, by section 5.6.12 of the Debian
// Policy Manual. Runs of other characters and runs of digits are compared in turn.
func compareDpkg(a, b string) int {
	for a != "" || b != "" {
		order := cmp.Compare(dpkgRank(a), dpkgRank(b))
		if dpkgRank(a) != 0 && order == 0 {
			a, b = a[1:], b[1:]
			continue
		}
		var x, y string
		x, a = span(a, isDigit)
		y, b = span(b, isDigit)
		if order = cmp.Or(order, compareNumbers(x, y)); order != 0 {
			return order
		}
	}
	return 0
}

// dpkgRank ranks the first character of s. A tilde is lowest. The end of a run of
// non-digits comes next, then the letters, and then all other characters.
func dpkgRank(s string) int {
	switch {
	case s == "" || isDigit(s[0]):
		return 0
	case s[0] == '~':
		return -1
	case isLetter(s[0]):
		return int(s[0])
	}
	return 256 + int(s[0])
}
