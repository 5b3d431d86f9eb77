package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"slices"
)

// A Memo remembers facts of the form "under these CA files and settings, this
// certificate was valid for a node". Whoever can add one can forge a node.
type Memo interface {
	Has(fact [sha256.Size]byte) bool
	Add(fact [sha256.Size]byte)
}

// VerifyNode is Verify for a node, but does not check the CA's signature again
// on a lone certificate from a root CA that memo knows. Expiry and revocation
// apply as ever.
func (t *Trust) VerifyNode(memo Memo, chain []*x509.Certificate) (*Holder, error) {
	r, err := t.roots.Get()
	if err != nil || len(chain) != 1 {
		return t.Verify(Node, chain)
	}
	leaf := chain[0]
	fact := sha256.Sum256(slices.Concat(r.digest[:], leaf.Raw))
	if memo.Has(fact) {
		h := &Holder{
			Role: Node, Name: leaf.Subject.CommonName, Key: leaf.PublicKey, NotBefore: leaf.NotBefore, NotAfter: leaf.NotAfter,
			chain: []link{linkOf(leaf)}, roots: r, anchors: r.nodes.certs,
		}
		for _, ca := range r.nodes.certs {
			if bytes.Equal(ca.RawSubject, leaf.RawIssuer) && ca.NotAfter.Before(h.NotAfter) {
				h.NotAfter = ca.NotAfter
			}
		}
		// A refusal is left to Verify, which knows which of several CAs signed.
		if t.Check(h) == nil {
			return h, nil
		}
	}
	h, err := t.Verify(Node, chain)
	if err == nil && h.roots == r && len(h.chain) == 1 {
		memo.Add(fact)
	}
	return h, err
}
