package protocol

import (
	"fmt"
	"strings"
)

const maxName = 255

// ValidName reports whether s can be an identity, a collective, an agent, an
// action, a lock or a name on the broker: letters, digits and _ . - only, and
// not dots alone.
func ValidName(s string) bool {
	for _, c := range []byte(s) {
		if !wordChar(c) && c != '.' && c != '-' {
			return false
		}
	}
	return len(s) <= maxName && strings.Trim(s, ".") != ""
}

// ValidCaller reports whether s is a caller id: "kind=name".
func ValidCaller(s string) bool {
	kind, name, _ := strings.Cut(s, "=")
	return ValidName(kind) && !strings.ContainsAny(kind, ".-") && ValidName(name)
}

func wordChar(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// Token turns a valid name into one token of a subject.
func Token(name string) string { return strings.ReplaceAll(name, ".", "~") }

// Name undoes Token. The result is still to be checked with ValidName.
func Name(token string) string { return strings.ReplaceAll(token, "~", ".") }

// A Kind is what a connection to the broker is for.
type Kind string

// The kinds of connection.
const (
	KindNode   Kind = "node"
	KindCaller Kind = "caller"
	// KindJoiner has no credential yet, and may only ask to join.
	KindJoiner Kind = "joiner"
)

// A Peer is the owner of a connection: a node by its identity, a caller by its
// login or its certificate's name, or a joiner by a random id.
type Peer struct {
	Kind Kind
	Name string
}

// A Claim is who a connection says that it is. It travels as the connection's
// name, and the broker admits it only if its credential agrees.
type Claim struct {
	Peer
	// Instance and Collectives are set only by nodes.
	Instance    string
	Collectives []string
}

const claimPrefix = "muster/1"

func (c Claim) String() string {
	words := []string{claimPrefix, string(c.Kind), c.Name}
	if c.Kind == KindNode {
		words = append(append(words, c.Instance), c.Collectives...)
	}
	return strings.Join(words, " ")
}

// ParseClaim reads a connection's name. Every name in the result is valid.
func ParseClaim(s string) (Claim, error) {
	bad := fmt.Errorf("%.80q is not the name of a Muster connection", s)
	words := strings.Split(s, " ")
	if len(words) < 3 || words[0] != claimPrefix {
		return Claim{}, bad
	}
	for _, w := range words[1:] {
		if !ValidName(w) {
			return Claim{}, bad
		}
	}
	c, rest := Claim{Peer: Peer{Kind(words[1]), words[2]}}, words[3:]
	switch {
	case c.Kind == KindNode && len(rest) > 0 && ValidID(rest[0]):
		c.Instance, c.Collectives = rest[0], rest[1:]
	case (c.Kind == KindCaller || c.Kind == KindJoiner) && len(rest) == 0:
	default:
		return Claim{}, bad
	}
	return c, nil
}
