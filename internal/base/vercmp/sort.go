package vercmp

import "strings"

// Order is a total order of texts, for sorting. Versions come first, by the General scheme but
// with every epoch and release counted. Other texts follow, regardless of letter case, with their
// runs of digits compared as numbers: r2 comes before r10. Different texts may rank equally.
func Order(a, b string) int {
	aIsVersion, bIsVersion := General.Valid(a), General.Valid(b)
	switch {
	case !aIsVersion && !bIsVersion:
		return compareDpkg(strings.ToLower(a), strings.ToLower(b))
	case !bIsVersion:
		return -1
	case !aIsVersion:
		return 1
	}
	aEpoch, a := cutEpoch(a)
	bEpoch, b := cutEpoch(b)
	if order := compareNumbers(aEpoch, bEpoch); order != 0 {
		return order
	}
	if order := compareGeneral(a, b); order != 0 {
		return order
	}
	// That comparison ignored the parts of a's release that b lacks.
	return -compareGeneral(b, a)
}
