package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
)

// A Cache stores the results of verifying nodes' certificates. Each key stands for
// "under these CA files and settings, this certificate was valid for this node".
// Whoever can add a key can impersonate a node, so a stored cache must be
// authenticated.
type Cache interface {
	Has(key [sha256.Size]byte) bool
	Add(key [sha256.Size]byte)
}

func (r *roots) cacheKey(name string, certificate []byte) [sha256.Size]byte {
	sum := sha256.Sum256(certificate)
	return sha256.Sum256(bytes.Join([][]byte{r.digest[:], sum[:], []byte(name)}, nil))
}

// AddToCache records that [Trust.Verify] returned h for chain. It caches only a
// node's certificate that a root CA issued directly.
func (t *Trust) AddToCache(cache Cache, h *Holder, chain []*x509.Certificate) {
	if h.Role == Node && len(chain) == 1 && len(h.chain) == 1 {
		cache.Add(h.roots.cacheKey(h.Name, chain[0].Raw))
	}
}

// FromCache returns the holder of a certificate that the cache has for the named
// node, without checking the CA's signature again. It still checks expiry and
// revocation. If it returns nil, the caller must ask [Trust.Verify].
func (t *Trust) FromCache(cache Cache, name string, chain []*x509.Certificate) *Holder {
	r, err := t.roots.Get()
	if err != nil || len(chain) != 1 || !cache.Has(r.cacheKey(name, chain[0].Raw)) {
		return nil
	}
	leaf := chain[0]
	h := &Holder{
		Role: Node, Name: name, Key: leaf.PublicKey, NotBefore: leaf.NotBefore, NotAfter: leaf.NotAfter,
		chain: []certID{certIDOf(leaf)}, roots: r, anchors: r.nodes.certs,
	}
	// The cache does not say which CA signed, so the earliest expiry among the CAs
	// with the issuer's name applies.
	for _, ca := range r.nodes.certs {
		if bytes.Equal(ca.RawSubject, leaf.RawIssuer) && ca.NotAfter.Before(h.NotAfter) {
			h.NotAfter = ca.NotAfter
		}
	}
	// An earlier release may have cached a key that this one refuses.
	if CheckKey(h.Key) != nil || t.Check(h) != nil {
		return nil
	}
	return h
}
