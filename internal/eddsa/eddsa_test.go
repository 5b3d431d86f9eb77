package eddsa_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.org/muster/internal/eddsa"
)

type claim struct{ key, message, signature []byte }

func signed(seed, message []byte) (claim, ed25519.PrivateKey) {
	sum := sha256.Sum256(seed)
	key := ed25519.NewKeyFromSeed(sum[:])
	return claim{key.Public().(ed25519.PublicKey), message, ed25519.Sign(key, message)}, key
}

func TestAgreesWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []bool
		batch := eddsa.NewBatch(1)
		for range rapid.IntRange(1, 20).Draw(t, "size") {
			c, key := signed(rapid.SliceOf(rapid.Byte()).Draw(t, "seed"), rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "message"))
			if got := eddsa.Sign(key, c.message); !bytes.Equal(got, c.signature) {
				t.Fatalf("signed %x, want %x", got, c.signature)
			}
			if part := rapid.IntRange(0, 15).Draw(t, "damage"); part < 3 {
				damaged := [][]byte{c.key, c.message, c.signature}[part]
				damaged[rapid.IntRange(0, len(damaged)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
			}
			want = append(want, ed25519.Verify(c.key, c.message, c.signature))
			if got := eddsa.Verify(c.key, c.message, c.signature); got != want[len(want)-1] {
				t.Fatalf("alone: got %v", got)
			}
			batch.Add(c.key, c.message, c.signature)
		}
		if got := batch.Verify(); !slices.Equal(got, want) {
			t.Fatalf("together: got %v, want %v", got, want)
		}
	})
}

func TestRefuses(t *testing.T) {
	good, _ := signed(nil, []byte("message"))
	other, _ := signed([]byte("other"), []byte("message"))
	identity := append([]byte{1}, make([]byte, 31)...)
	// Two errors that cancel out would pass a batch that did not weigh its entries.
	up, down := slices.Clone(good.signature), slices.Clone(other.signature)
	up[32]++
	down[32]--
	for name, bad := range map[string][]claim{
		"no key":                 {{nil, good.message, good.signature}},
		"a short key":            {{good.key[:31], good.message, good.signature}},
		"no signature":           {{good.key, good.message, nil}},
		"a long signature":       {{good.key, good.message, append(slices.Clone(good.signature), 0)}},
		"a key of small order":   {{identity, good.message, append(slices.Clone(identity), make([]byte, 32)...)}},
		"errors that cancel out": {{good.key, good.message, up}, {other.key, other.message, down}},
	} {
		batch := eddsa.NewBatch(3)
		batch.Add(good.key, good.message, good.signature)
		for _, c := range bad {
			batch.Add(c.key, c.message, c.signature)
			if eddsa.Verify(c.key, c.message, c.signature) {
				t.Errorf("%s passed alone", name)
			}
		}
		if got := batch.Verify(); !got[0] || slices.Contains(got[1:], true) {
			t.Errorf("%s, after a good one: %v", name, got)
		}
	}
}

func FuzzVerify(f *testing.F) {
	good, _ := signed(nil, []byte("message"))
	f.Add(good.key, good.message, good.signature)
	f.Fuzz(func(t *testing.T, key, message, signature []byte) {
		alone := eddsa.Verify(key, message, signature)
		if alone && !ed25519.Verify(key, message, signature) {
			t.Error("it passed, and crypto/ed25519 refuses it")
		}
		batch := eddsa.NewBatch(2)
		batch.Add(good.key, good.message, good.signature)
		batch.Add(key, message, signature)
		if got := batch.Verify(); !slices.Equal(got, []bool{true, alone}) {
			t.Errorf("together: %v; alone: %v", got, alone)
		}
	})
}
