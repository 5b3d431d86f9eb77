package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
)

// These are the accepted sizes of RSA keys. The upper bound stops an unauthenticated
// peer from presenting a key that is expensive to check.
const minRSABits, maxRSABits = 2048, 8192

// ErrSignature reports a signature that the key did not make over the message.
var ErrSignature = errors.New("the signature does not match")

// CheckKey refuses kinds and sizes of key that Muster does not sign with.
func CheckKey(key crypto.PublicKey) error {
	switch key := key.(type) {
	case ed25519.PublicKey:
		if !soundEd25519Key(key) {
			return errors.New("the Ed25519 key is malformed or of small order: make a new one")
		}
	case *ecdsa.PublicKey:
		if bits := key.Params().BitSize; bits < 256 {
			return fmt.Errorf("an ECDSA key of %d bits is too weak: use P-256 or above", bits)
		}
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < minRSABits || bits > maxRSABits {
			return fmt.Errorf("an RSA key must have %d to %d bits, not %d", minRSABits, maxRSABits, bits)
		}
	default:
		return fmt.Errorf("unsupported key type %T: use Ed25519, ECDSA or RSA", key)
	}
	return nil
}

// A comparableKey is a public key that can be compared. The documentation of
// crypto.PublicKey promises this method for every key type in the standard library.
type comparableKey interface {
	Equal(crypto.PublicKey) bool
}

// SameKey reports whether a and b are one public key.
func SameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(comparableKey)
	return ok && key.Equal(b)
}

// KeyDigest returns the SHA-256 of the SubjectPublicKeyInfo of a key that has
// passed [CheckKey].
func KeyDigest(key crypto.PublicKey) [sha256.Size]byte {
	der, _ := x509.MarshalPKIXPublicKey(key) // Fails only for other kinds of key.
	return sha256.Sum256(der)
}

// Fingerprint returns [KeyDigest] as text, in the form that policies use to name a key.
func Fingerprint(key crypto.PublicKey) string {
	digest := KeyDigest(key)
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(digest[:])
}

// Sign signs message with Ed25519, or its SHA-256 with ECDSA or RSA-PSS. The
// key alone decides which, so a sender has no algorithm to choose.
func Sign(key crypto.Signer, message []byte) ([]byte, error) {
	var opts crypto.SignerOpts = crypto.SHA256
	switch key.Public().(type) {
	case ed25519.PublicKey:
		return key.Sign(nil, message, crypto.Hash(0))
	case *rsa.PublicKey:
		opts = pss()
	}
	digest := sha256.Sum256(message)
	return key.Sign(rand.Reader, digest[:], opts)
}

// Verify checks a signature made by [Sign].
func Verify(key crypto.PublicKey, message, signature []byte) error {
	var ok bool
	switch key := key.(type) {
	case ed25519.PublicKey:
		ok = soundEd25519Key(key) && ed25519.Verify(key, message, signature)
	case *ecdsa.PublicKey:
		digest := sha256.Sum256(message)
		ok = ecdsa.VerifyASN1(key, digest[:], signature)
	case *rsa.PublicKey:
		digest := sha256.Sum256(message)
		ok = rsa.VerifyPSS(key, crypto.SHA256, digest[:], signature, pss()) == nil
	}
	if !ok {
		return ErrSignature
	}
	return nil
}

func pss() *rsa.PSSOptions {
	return &rsa.PSSOptions{Hash: crypto.SHA256, SaltLength: rsa.PSSSaltLengthEqualsHash}
}
