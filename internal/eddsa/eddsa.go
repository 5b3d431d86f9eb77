// Package eddsa makes and checks the Ed25519 signatures of requests and replies.
//
// They are most of what a call costs, so it uses curve25519-voi, which takes half
// the time of crypto/ed25519, and a third in a batch. Signatures are the same
// bytes. They are checked by RFC 8032's cofactored equation, alone or in a batch,
// so a verdict does not depend on its company. Keys of small order, for which
// anyone can sign, are refused.
package eddsa

import (
	"crypto/ed25519"

	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
)

// Sign returns key's signature of message.
func Sign(key ed25519.PrivateKey, message []byte) []byte {
	return voi.Sign(voi.PrivateKey(key), message)
}

// Verify reports whether key signed message. Every argument may be malformed.
func Verify(key ed25519.PublicKey, message, signature []byte) bool {
	return len(key) == ed25519.PublicKeySize && voi.Verify(voi.PublicKey(key), message, signature)
}

// A Batch checks signatures together, and one by one only if that fails.
type Batch struct{ entries *voi.BatchVerifier }

// NewBatch returns one with room for size signatures.
func NewBatch(size int) Batch {
	return Batch{voi.NewBatchVerifierWithCapacity(size).ForceNoPublicKeyExpansion()}
}

// Add takes the arguments of [Verify].
func (b Batch) Add(key ed25519.PublicKey, message, signature []byte) {
	b.entries.Add(voi.PublicKey(key), message, signature)
}

// Verify returns what [Verify] would for each, in the order of their adding.
func (b Batch) Verify() []bool {
	_, valid := b.entries.Verify(nil)
	return valid
}
