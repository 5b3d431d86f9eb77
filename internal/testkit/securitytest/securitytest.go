// Package securitytest is the one suite that every security provider passes.
package securitytest

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"example.org/muster/policies"
	"example.org/muster/security"
)

// A Fleet is two callers and two nodes that trust each other.
type Fleet struct {
	Alice, Bob security.Provider
	Web, DB    security.Provider
}

// Run checks the contract of [security.Provider]. Each call of newFleet must
// make new keys for the same names.
func Run(t *testing.T, newFleet func(t *testing.T) Fleet) {
	f, otherFleet := newFleet(t), newFleet(t)
	for name, d := range map[string]direction{
		"requests": {signer: f.Alice, sibling: f.Bob, impostor: otherFleet.Alice, verifier: f.Web, wrongSide: f.DB},
		"replies":  {signer: f.Web, sibling: f.DB, impostor: otherFleet.Web, verifier: f.Alice, wrongSide: f.Bob},
	} {
		t.Run(name, d.run)
	}
	if keys, ok := f.Web.(security.KeyVerifier); ok {
		t.Run("fingerprints", func(t *testing.T) { checkFingerprints(t, f, keys) })
	}
}

// checkFingerprints requires that a node finds the key which the caller says that it has.
func checkFingerprints(t *testing.T, f Fleet, node security.KeyVerifier) {
	message, found := []byte("a message"), map[string]bool{}
	for _, caller := range []security.Provider{f.Alice, f.Bob} {
		sig := Sign(t, caller, message)
		key, err := node.VerifyKey(caller.Name(), message, sig)
		own := caller.(security.KeyHolder).Fingerprints()
		if err != nil || policies.CheckKey(key) != nil || !slices.Contains(own, key) || found[key] {
			t.Errorf("%s has the keys %v, and the node found %q, %v", caller.Name(), own, key, err)
		}
		found[key] = true
		if key, err := node.VerifyKey(caller.Name(), []byte("another"), sig); err == nil || key != "" {
			t.Errorf("a bad signature gave %q, %v", key, err)
		}
	}
}

type direction struct {
	signer    security.Provider
	sibling   security.Provider // On the signer's side, with another name.
	impostor  security.Provider // With the signer's name, from another fleet.
	verifier  security.Provider
	wrongSide security.Provider // On the verifier's own side.
}

// Sign returns p's signature over message.
func Sign(t *testing.T, p security.Signer, message []byte) security.Signature {
	t.Helper()
	sig, err := p.Sign(t.Context(), message)
	if err != nil {
		t.Fatalf("%s cannot sign: %v", p.Name(), err)
	}
	return sig
}

// Check returns what verifier says to a new signature by signer.
func Check(t *testing.T, signer security.Signer, verifier security.Verifier) error {
	t.Helper()
	message := []byte("a message")
	return verifier.Verify(signer.Name(), message, Sign(t, signer, message))
}

func (d direction) run(t *testing.T) {
	name, message := d.signer.Name(), []byte("restart nginx on web01")
	sig := Sign(t, d.signer, message)
	// This also fills any cache, which the refusals below must not be fooled by.
	if err := d.verifier.Verify(name, message, sig); err != nil {
		t.Fatalf("a good signature was refused: %v", err)
	}
	refuse := func(t *testing.T, what, name string, message []byte, sig security.Signature) {
		t.Helper()
		if d.verifier.Verify(name, message, sig) == nil {
			t.Errorf("accepted %s", what)
		}
	}

	t.Run("any size", func(t *testing.T) {
		for _, size := range []int{0, 1, 1 << 20} {
			message := bytes.Repeat([]byte{'x'}, size)
			if err := d.verifier.Verify(name, message, Sign(t, d.signer, message)); err != nil {
				t.Errorf("%d bytes: %v", size, err)
			}
		}
	})
	t.Run("changed message", func(t *testing.T) {
		for i := range message {
			refuse(t, fmt.Sprintf("a change to byte %d", i), name, flipped(message, i), sig)
			refuse(t, fmt.Sprintf("the first %d bytes", i), name, message[:i], sig)
		}
		refuse(t, "a longer message", name, append(slices.Clone(message), 0), sig)
	})
	t.Run("changed signature", func(t *testing.T) {
		for i := range sig.Value {
			refuse(t, fmt.Sprintf("a change to byte %d", i), name, message,
				security.Signature{Credential: sig.Credential, Value: flipped(sig.Value, i)})
		}
		refuse(t, "no signature", name, message, security.Signature{Credential: sig.Credential})
		refuse(t, "nothing at all", name, message, security.Signature{})
	})
	t.Run("another name", func(t *testing.T) {
		refuse(t, "one signer's signature as another's", d.sibling.Name(), message, sig)
		theirs := Sign(t, d.sibling, message)
		refuse(t, "another's signature with the signer's credential", name, message,
			security.Signature{Credential: sig.Credential, Value: theirs.Value})
		for _, odd := range []string{"", name + " ", name + "\x00", name + "/../" + name, "x" + name, "cert=", "sshkey=..", "uid=0\n"} {
			refuse(t, fmt.Sprintf("the name %q", odd), odd, message, sig)
		}
	})
	t.Run("another fleet", func(t *testing.T) {
		refuse(t, "another fleet's key", name, message, Sign(t, d.impostor, message))
	})
	t.Run("wrong side", func(t *testing.T) {
		theirs := Sign(t, d.wrongSide, message)
		refuse(t, "a signature from its own side", d.wrongSide.Name(), message, theirs)
		refuse(t, "a signature from its own side under a good name", name, message, theirs)
	})
	t.Run("random bytes", rapid.MakeCheck(func(t *rapid.T) {
		randomBytes := rapid.SliceOfN(rapid.Byte(), 0, 200)
		forged := security.Signature{Credential: sig.Credential, Value: randomBytes.Draw(t, "value")}
		if rapid.Bool().Draw(t, "new credential") {
			forged.Credential = randomBytes.Draw(t, "credential")
		}
		if d.verifier.Verify(name, message, forged) == nil {
			t.Fatal("accepted")
		}
	}))
	t.Run("concurrent", func(t *testing.T) {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				sig, err := d.sibling.Sign(t.Context(), message)
				if err == nil {
					err = d.verifier.Verify(d.sibling.Name(), message, sig)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	})
}

func flipped(data []byte, i int) []byte {
	data = slices.Clone(data)
	data[i] ^= 1
	return data
}
