package policies

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// keyPrefix starts a word that names a person by the fingerprint of their key.
const keyPrefix = "key="

// A Signer is someone whose signature the node has verified.
type Signer struct {
	// ID is the caller id, such as cert=alice.
	ID string
	// Key is the fingerprint of the key that signed: "SHA256:" and the digest in base64 without
	// padding. It is empty if the security provider gives nobody a key of their own, as with psk.
	Key string
}

// CheckKey returns an error unless text has the form of [Signer.Key].
func CheckKey(text string) error {
	encoded, ok := strings.CutPrefix(text, "SHA256:")
	digest, err := base64.RawStdEncoding.Strict().DecodeString(encoded)
	if !ok || err != nil || len(digest) != sha256.Size {
		return fmt.Errorf("%.64q is not a key's fingerprint, which is SHA256: and 43 characters of base64", text)
	}
	return nil
}

func isKey(word string) bool { return strings.HasPrefix(word, keyPrefix) }

// isIn reports whether a group names the signer, by id or by key.
func (s Signer) isIn(group map[string]bool) bool {
	return group[s.ID] || s.Key != "" && group[keyPrefix+s.Key]
}

// sameAs reports whether two signers have one name or one key.
func (s Signer) sameAs(other Signer) bool {
	return strings.EqualFold(s.ID, other.ID) || s.Key != "" && s.Key == other.Key
}

// countPersons returns how many different members of a group are among the approvers, without the
// caller. Signers who are linked by a name or a key, also through other signers, are one person.
func countPersons(caller Signer, approvers []Signer, group map[string]bool) int {
	rest := slices.DeleteFunc(slices.Clone(approvers), func(s Signer) bool { return s.ID == "" || s.Key == "" })
	_, rest = takePerson(caller, rest)
	count := 0
	for len(rest) > 0 {
		var person []Signer
		person, rest = takePerson(rest[0], rest[1:])
		if slices.ContainsFunc(person, func(s Signer) bool { return s.isIn(group) }) {
			count++
		}
	}
	return count
}

// takePerson splits signers into those who are the same person as first, and the rest. It reuses
// the memory of signers.
func takePerson(first Signer, signers []Signer) (person, rest []Signer) {
	person = []Signer{first}
	for i := 0; i < len(person); i++ {
		signers = slices.DeleteFunc(signers, func(s Signer) bool {
			same := s.sameAs(person[i])
			if same {
				person = append(person, s)
			}
			return same
		})
	}
	return person, signers
}
