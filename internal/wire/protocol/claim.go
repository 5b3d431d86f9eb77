package protocol

import (
	"fmt"
	"strings"
)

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

// A Claim is the identity that a connection asserts. It is sent as the connection's
// name, and the broker admits the connection only if its credential matches.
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
