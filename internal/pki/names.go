package pki

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// CallerPrefix turns a certificate's common name into a caller id.
const CallerPrefix = "cert="

// CheckName refuses what cannot be an identity or a caller's name. A name that
// passes is safe as a file name.
func CheckName(name string) error {
	forbidden := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '.' && r != '-'
	}
	if name == "" || len(name) > 255 || name[0] == '.' || strings.ContainsFunc(name, forbidden) {
		return fmt.Errorf(
			"%.64q is not a valid name: use 1 to 255 letters, digits, '_', '.' and '-', with no '.' first", name,
		)
	}
	return nil
}

// MatchAny reports whether name matches one of the [path.Match] patterns.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name)
		return ok
	})
}
