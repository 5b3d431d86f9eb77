package pki

import "crypto/ed25519"

// These are the y coordinates of the points of small order, in a key's byte order.
const (
	yOfOrder1 = "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	// yOfOrder2 is -1, and so also the largest y that is below the prime 2²⁵⁵ - 19.
	yOfOrder2 = "\xec\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff" +
		"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f"
	yOfOrder4 = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	// A point has order 8 if doubling it gives y = 0, which means x² = -y². In the curve's
	// equation that is (121665y² - 243332)y² + 121666 = 0, which has these two roots.
	yOfOrder8 = "\x26\xe8\x95\x8f\xc2\xb2\x27\xb0\x45\xc3\xf4\x89\xf2\xef\x98\xf0" +
		"\xd5\xdf\xac\x05\xd3\xc6\x33\x39\xb1\x38\x02\x88\x6d\x53\xfc\x05"
	yOfOrder8Negated = "\xc7\x17\x6a\x70\x3d\x4d\xd8\x4f\xba\x3c\x0b\x76\x0d\x10\x67\x0f" +
		"\x2a\x20\x53\xfa\x2c\x39\xcc\xc6\x4e\xc7\xfd\x77\x92\xac\x03\x7a"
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
	y := [ed25519.PublicKeySize]byte(key)
	y[len(y)-1] &= 0x7f
	switch string(y[:]) {
	case yOfOrder1, yOfOrder2, yOfOrder4, yOfOrder8, yOfOrder8Negated:
		return false
	}
	abovePrime := y[0] > yOfOrder2[0] && string(y[1:]) == yOfOrder2[1:]
	return !abovePrime
}
