package pki_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
)

func keyFromSeed(seed []byte) (ed25519.PublicKey, ed25519.PrivateKey) {
	sum := sha256.Sum256(seed)
	key := ed25519.NewKeyFromSeed(sum[:])
	return key.Public().(ed25519.PublicKey), key
}

// forge returns a message and a signature that crypto/ed25519 accepts under a key
// of small order. It needs no private key: R is the identity and S is zero.
func forge(t *testing.T, key ed25519.PublicKey) (message, signature []byte) {
	signature = make([]byte, ed25519.SignatureSize)
	signature[0] = 1
	for i := range 1000 {
		message = fmt.Append(nil, "message ", i)
		if ed25519.Verify(key, message, signature) {
			return message, signature
		}
	}
	t.Fatalf("%x is not a key of small order", key)
	return nil, nil
}

func TestKeysOfSmallOrderAreRefused(t *testing.T) {
	for name, y := range map[string]string{
		"order 1":                "01" + strings.Repeat("00", 31),
		"order 2":                "ec" + strings.Repeat("ff", 30) + "7f",
		"order 4":                strings.Repeat("00", 32),
		"order 8":                "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
		"order 8, negated":       "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
		"order 4, non-canonical": "ed" + strings.Repeat("ff", 30) + "7f",
		"order 1, non-canonical": "ee" + strings.Repeat("ff", 30) + "7f",
	} {
		for _, sign := range []byte{0, 0x80} {
			key := ed25519.PublicKey(pkitest.Must(hex.DecodeString(y)))
			key[31] |= sign
			message, signature := forge(t, key)
			if pki.Verify(key, message, signature) == nil {
				t.Errorf("%s, sign %#x: a forged signature passed", name, sign)
			}
			if pki.CheckKey(key) == nil {
				t.Errorf("%s, sign %#x: the key could be certified", name, sign)
			}
		}
	}
}

func TestOnlyCanonicalKeysAreAccepted(t *testing.T) {
	// The prime is 2²⁵⁵ - 19, whose lowest byte is 0xed. The key before it has order 2.
	for lowest := range 256 {
		for _, highest := range []byte{0x7f, 0xff} {
			key := slices.Concat([]byte{byte(lowest)}, slices.Repeat([]byte{0xff}, 30), []byte{highest})
			accepted := pki.CheckKey(ed25519.PublicKey(key)) == nil
			if accepted != (lowest < 0xec) {
				t.Errorf("%x: accepted is %v", key, accepted)
			}
		}
	}
}

func TestEd25519SignaturesVerifyUnlessDamaged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		public, key := keyFromSeed(rapid.SliceOf(rapid.Byte()).Draw(t, "seed"))
		message := rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "message")
		signature := pkitest.Must(pki.Sign(key, message))
		if err := pki.Verify(public, message, signature); err != nil {
			t.Fatal(err)
		}
		damaged := [][]byte{public, message, signature}[rapid.IntRange(0, 2).Draw(t, "part")]
		damaged[rapid.IntRange(0, len(damaged)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		if pki.Verify(public, message, signature) == nil {
			t.Fatal("it passed with one bit changed")
		}
	})
}

func TestMalformedEd25519InputIsRefused(t *testing.T) {
	public, key := keyFromSeed(nil)
	message := []byte("message")
	signature := ed25519.Sign(key, message)
	for name, c := range map[string]struct{ key, signature []byte }{
		"no key":           {nil, signature},
		"a short key":      {public[:31], signature},
		"no signature":     {public, nil},
		"a long signature": {public, append(slices.Clone(signature), 0)},
	} {
		if pki.Verify(ed25519.PublicKey(c.key), message, c.signature) == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func FuzzVerifyEd25519(f *testing.F) {
	public, key := keyFromSeed(nil)
	f.Add([]byte(public), []byte("message"), ed25519.Sign(key, []byte("message")))
	f.Fuzz(func(t *testing.T, key, message, signature []byte) {
		err := pki.Verify(ed25519.PublicKey(key), message, signature)
		if err == nil && !ed25519.Verify(key, message, signature) {
			t.Error("it passed, and crypto/ed25519 refuses it")
		}
	})
}
