package pki

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Holder is a compact summary of a verified certificate. It is valid only while
// [Trust.Check] accepts it.
type Holder struct {
	Role Role
	Name string
	Key  crypto.PublicKey
	// NotBefore is the leaf's, and NotAfter the earliest in the chain.
	NotBefore, NotAfter time.Time

	chain []certID
	roots *roots
	// anchors are configured CAs, at least one of which verified the certificate.
	anchors []*x509.Certificate

	fingerprintOnce sync.Once
	fingerprint     string
}

// Fingerprint returns the [Fingerprint] of the holder's key, and computes it only once.
func (h *Holder) Fingerprint() string {
	h.fingerprintOnce.Do(func() { h.fingerprint = Fingerprint(h.Key) })
	return h.fingerprint
}

// A certID holds the fields by which a revocation list identifies a certificate.
type certID struct {
	issuer, serial, name string
	notBefore            time.Time
}

func certIDOf(cert *x509.Certificate) certID {
	return certID{string(cert.RawIssuer), string(cert.SerialNumber.Bytes()), cert.Subject.CommonName, cert.NotBefore}
}

// Current reports whether h was verified against the CA files as they are now.
func (t *Trust) Current(h *Holder) bool {
	r, _ := t.roots.Get()
	return r == h.roots
}

// CARemoved reports whether the CA that verified h has been removed from the CA files.
// It returns false while the files are unreadable.
func (t *Trust) CARemoved(h *Holder) bool {
	cas, err := t.Authorities(h.Role)
	return err == nil && !slices.ContainsFunc(cas, func(ca *x509.Certificate) bool {
		return slices.ContainsFunc(h.anchors,
			func(anchor *x509.Certificate) bool { return SameKey(ca.PublicKey, anchor.PublicKey) })
	})
}

// Check reports whether h has expired or been revoked. It checks no signature.
func (t *Trust) Check(h *Holder) error { return t.checkAt(h, time.Now()) }

func (t *Trust) checkAt(h *Holder, now time.Time) error {
	if now.After(h.NotAfter) {
		return fmt.Errorf("the certificate of %.64q expired at %s", h.Name, h.NotAfter.UTC().Format(time.RFC3339))
	}
	if now.Before(h.NotBefore) {
		return fmt.Errorf("the certificate of %.64q is not valid until %s",
			h.Name, h.NotBefore.UTC().Format(time.RFC3339))
	}
	revoked, err := t.revoked.Get()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(h.chain, revoked.revokes) {
		return fmt.Errorf("the certificate of %.64q %w", h.Name, ErrRevoked)
	}
	return nil
}
