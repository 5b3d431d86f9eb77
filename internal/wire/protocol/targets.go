package protocol

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strings"
)

// A Target is one run of one node's daemon. Instance is a random id that changes at
// each start. It is empty in a queued dispatch.
type Target struct {
	Identity string `json:"identity"`
	Instance string `json:"instance,omitempty"`
}

// MaxProof is the size of a proof in the deepest tree that is accepted.
const MaxProof = 32 * sha256.Size

// A Tree is a Merkle tree of targets. Its root is signed once, and each target
// gets a proof whose size grows with the logarithm of their number.
type Tree struct{ levels [][]Digest }

// NewTree returns the tree of targets, in the order given.
func NewTree(targets []Target) Tree {
	level := make([]Digest, len(targets))
	for i, t := range targets {
		level[i] = leaf(t)
	}
	return treeOf(level)
}

// treeOf returns the tree whose leaves are level.
func treeOf(level []Digest) Tree {
	levels := [][]Digest{level}
	for len(level) > 1 {
		above := make([]Digest, 0, (len(level)+1)/2)
		for pair := range slices.Chunk(level, 2) {
			if len(pair) == 1 {
				above = append(above, pair[0])
			} else {
				above = append(above, parent(pair[0], pair[1]))
			}
		}
		level, levels = above, append(levels, above)
	}
	return Tree{levels}
}

// NewIdentityTree returns the tree of a queued dispatch, whose targets have no instances.
func NewIdentityTree(identities []string) Tree {
	targets := make([]Target, len(identities))
	for i, identity := range identities {
		targets[i].Identity = identity
	}
	return NewTree(targets)
}

// Identities returns the targets' identities, in the same order.
func Identities(targets []Target) []string {
	identities := make([]string, len(targets))
	for i, t := range targets {
		identities[i] = t.Identity
	}
	return identities
}

// Root returns the digest to sign, which is zero for no targets.
func (t Tree) Root() Digest {
	if top := t.levels[len(t.levels)-1]; len(top) == 1 {
		return top[0]
	}
	return Digest{}
}

// Proof returns the proof for the target at index i.
func (t Tree) Proof(i int) []byte {
	proof := make([]byte, 0, len(t.levels)*sha256.Size)
	for _, level := range t.levels {
		if sibling := i ^ 1; sibling < len(level) {
			proof = append(proof, level[sibling][:]...)
		}
		i /= 2
	}
	return proof
}

func verifyProof(root Digest, t Target, proof []byte) bool { return leadsTo(root, leaf(t), proof) }

// leadsTo reports whether a proof leads from a leaf's sum to the root.
func leadsTo(root, sum Digest, proof []byte) bool {
	if len(proof) > MaxProof || len(proof)%sha256.Size != 0 {
		return false
	}
	for sibling := range slices.Chunk(proof, sha256.Size) {
		sum = parent(sum, Digest(sibling))
	}
	return sum == root
}

// leaf hashes a target. Leaves and parents start with different bytes, so that one
// cannot be presented as the other.
func leaf(t Target) Digest { return Sum([]byte("\x00" + t.Identity + "\x00" + t.Instance)) }

// parent sorts its children, so that a proof needs no positions.
func parent(a, b Digest) Digest {
	if bytes.Compare(a[:], b[:]) > 0 {
		a, b = b, a
	}
	var buf [1 + 2*sha256.Size]byte
	buf[0] = 1
	copy(buf[1:], a[:])
	copy(buf[1+sha256.Size:], b[:])
	return Sum(buf[:])
}

// FleetDigest returns the digest of a list of identities, in the order given.
func FleetDigest(identities []string) Digest {
	return Sum([]byte("\x02" + strings.Join(identities, "\n")))
}
