package pki

import (
	"crypto/ed25519"
	"math/big"
	"slices"
)

// soundEd25519Key reports whether a signature that verifies under key proves
// anything. crypto/ed25519 accepts the eight points of small order as public keys,
// and anyone can sign for those. It also accepts non-canonical encodings, which
// would give one key two fingerprints.
func soundEd25519Key(key ed25519.PublicKey) bool {
	if len(key) != ed25519.PublicKeySize {
		return false
	}
	// A key is the point's y coordinate in little-endian order, with the sign of x
	// in the top bit (RFC 8032, section 5.1.2). The sign does not affect the order.
	encoded := slices.Clone(key)
	slices.Reverse(encoded)
	encoded[0] &= 0x7f
	y := new(big.Int).SetBytes(encoded)

	prime := new(big.Int).Lsh(big.NewInt(1), 255)
	prime.Sub(prime, big.NewInt(19))
	if y.Cmp(prime) >= 0 {
		return false
	}

	// The points of order 1, 2 and 4 have y = 1, -1 and 0.
	square := new(big.Int).Mul(y, y)
	square.Mod(square, prime)
	if square.Cmp(big.NewInt(1)) <= 0 {
		return false
	}

	// A point has order 8 if doubling it gives y = 0, which means x² = -y². In the
	// curve's equation, with d = -121665/121666, that is
	// (121665y² - 243332)y² + 121666 = 0.
	sum := new(big.Int).Mul(square, big.NewInt(121665))
	sum.Sub(sum, big.NewInt(243332))
	sum.Mul(sum, square)
	sum.Add(sum, big.NewInt(121666))
	return sum.Mod(sum, prime).Sign() != 0
}
