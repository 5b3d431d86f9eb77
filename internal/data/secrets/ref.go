package secrets

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Scheme begins every reference.
const Scheme = "sdb://"

const maxRefLength = 1024

// A Ref names one secret in one of a node's profiles.
type Ref struct{ Profile, Key string }

// String returns "sdb://PROFILE/KEY".
func (r Ref) String() string { return Scheme + r.Path() }

// Path returns "PROFILE/KEY", which is what secrets.policy matches.
func (r Ref) Path() string { return r.Profile + "/" + r.Key }

// ParseRef reads "sdb://PROFILE/KEY". It refuses any key that a store or a proxy might
// treat as equal to a different one, because a second spelling of a secret could avoid
// a deny rule. Its errors do not quote the text, which may be a password typed in the
// wrong place.
func ParseRef(text string) (Ref, error) {
	rest, hasScheme := strings.CutPrefix(text, Scheme)
	profile, key, _ := strings.Cut(rest, "/")
	if !hasScheme || profile == "" || key == "" {
		return Ref{}, errors.New("a secret reference has the form sdb://PROFILE/KEY")
	}
	if len(text) > maxRefLength {
		return Ref{}, fmt.Errorf("a secret reference is longer than the limit of %d bytes", maxRefLength)
	}
	if strings.ContainsFunc(profile, notInName) {
		return Ref{}, errors.New("the profile in a secret reference may have only letters, digits, _ and -")
	}
	if err := checkKey(key); err != nil {
		return Ref{}, fmt.Errorf("the key in a secret reference %w", err)
	}
	return Ref{profile, key}, nil
}

func notInName(r rune) bool {
	return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
}

func checkKey(key string) error {
	switch {
	case !utf8.ValidString(key) || strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("has a character that cannot be printed")
	case strings.Contains(key, "?"):
		return errors.New("must not contain ?; name a Vault field as PATH/FIELD")
	case strings.ContainsAny(key, `%\#;*`):
		return errors.New(`must not contain any of % \ # ; *`)
	}
	for part := range strings.SplitSeq(key, "/") {
		switch {
		case part == "":
			return errors.New("has an empty part: a doubled, leading or trailing /")
		case strings.HasSuffix(part, "."):
			return errors.New("has a part that is . or .. or ends in a dot")
		case strings.TrimSpace(part) != part:
			return errors.New("has a part that begins or ends with a space")
		}
	}
	return nil
}
