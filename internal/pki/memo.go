package pki

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"math/big"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// A Memo remembers facts of the form "under these CA files and settings, this
// certificate was valid for this node". Whoever can add one can forge a node.
type Memo interface {
	Has(fact [sha256.Size]byte) bool
	Add(fact [sha256.Size]byte)
}

func (r *roots) fact(name string, certificate []byte) [sha256.Size]byte {
	sum := sha256.Sum256(certificate)
	return sha256.Sum256(append(append(append(make([]byte, 0, 128), r.digest[:]...), sum[:]...), name...))
}

// Remember notes in memo that Verify returned h for chain, if that is a node's
// lone certificate from a root CA.
func (t *Trust) Remember(memo Memo, h *Holder, chain []*x509.Certificate) {
	if h.Role == Node && len(chain) == 1 && len(h.chain) == 1 {
		memo.Add(h.roots.fact(h.Name, chain[0].Raw))
	}
}

// Recall returns the holder of a certificate that memo knows as name's, without
// checking the CA's signature again. Expiry and revocation apply as ever. It
// returns nil to leave the verdict to Verify, which knows which CA signed.
func (t *Trust) Recall(memo Memo, name string, certificate []byte) *Holder {
	r, err := t.roots.Get()
	if err != nil || !memo.Has(r.fact(name, certificate)) {
		return nil
	}
	h := &Holder{Role: Node, Name: name, roots: r, anchors: r.nodes.certs}
	if !h.skim(certificate) {
		return nil
	}
	for _, ca := range r.nodes.certs {
		if string(ca.RawSubject) == h.chain[0].issuer && ca.NotAfter.Before(h.NotAfter) {
			h.NotAfter = ca.NotAfter
		}
	}
	if t.Check(h) != nil {
		return nil
	}
	return h
}

// skim reads the key, the dates and the link of a certificate that has been
// verified before, in a tenth of the time that parsing all of it takes. The
// fields are those of RFC 5280, section 4.1.
func (h *Holder) skim(der cryptobyte.String) bool {
	var (
		signed, issuer, validity, key cryptobyte.String
		serial                        big.Int
	)
	readTime := func(t *time.Time) bool {
		if validity.PeekASN1Tag(asn1.UTCTime) {
			return validity.ReadASN1UTCTime(t)
		}
		return validity.ReadASN1GeneralizedTime(t)
	}
	ok := der.ReadASN1(&der, asn1.SEQUENCE) && der.ReadASN1(&signed, asn1.SEQUENCE) &&
		signed.SkipOptionalASN1(asn1.Tag(0).Constructed().ContextSpecific()) && // The version.
		signed.ReadASN1Integer(&serial) &&
		signed.SkipASN1(asn1.SEQUENCE) && // The CA's algorithm.
		signed.ReadASN1Element(&issuer, asn1.SEQUENCE) &&
		signed.ReadASN1(&validity, asn1.SEQUENCE) && readTime(&h.NotBefore) && readTime(&h.NotAfter) &&
		signed.SkipASN1(asn1.SEQUENCE) && // The subject.
		signed.ReadASN1Element(&key, asn1.SEQUENCE)
	if !ok {
		return false
	}
	h.chain = []link{{string(issuer), string(serial.Bytes()), h.Name, h.NotBefore}}

	// RFC 8410 gives an Ed25519 key one encoding.
	const edwards = "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"
	if point, ok := bytes.CutPrefix(key, []byte(edwards)); ok {
		h.Key = ed25519.PublicKey(bytes.Clone(point))
		return true
	}
	var err error
	h.Key, err = x509.ParsePKIXPublicKey(key)
	return err == nil
}
