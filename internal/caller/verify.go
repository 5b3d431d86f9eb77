package caller

import (
	"crypto"
	"crypto/ed25519"

	"example.org/muster/internal/eddsa"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// A keyring is a verifier whose Verify is no more than KeyOf and then [pki.Verify].
type keyring interface {
	// KeyOf returns the key that a credential proves to be name's now.
	KeyOf(name string, credential []byte) (crypto.PublicKey, error)
}

// verifyAll returns, for each frame, why the node that it names did not sign it.
func verifyAll(nodes security.Verifier, frames []*protocol.SealedFrame) []error {
	errs := make([]error, len(frames))
	keys, ok := nodes.(keyring)
	if !ok {
		for i, f := range frames {
			errs[i] = f.Verify(nodes)
		}
		return errs
	}
	batch := eddsa.NewBatch(len(frames))
	members := make([]int, 0, len(frames))
	for i, f := range frames {
		message, sig := f.Signed()
		key, err := keys.KeyOf(f.From.Identity, sig.Credential)
		if edwards, ok := key.(ed25519.PublicKey); err != nil {
			errs[i] = err
		} else if ok {
			batch.Add(edwards, message, sig.Value)
			members = append(members, i)
		} else {
			errs[i] = pki.Verify(key, message, sig.Value)
		}
	}
	valid := batch.Verify()
	for n, i := range members {
		if !valid[n] {
			errs[i] = pki.ErrSignature
		}
	}
	return errs
}
