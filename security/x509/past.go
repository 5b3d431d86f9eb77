package x509

import (
	"crypto/x509"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

var _ security.PastVerifier = (*provider)(nil)

// Since implements [security.PastVerifier].
func (p *provider) Since(start time.Time) security.Verifier { return pastVerifier{p, start} }

type pastVerifier struct {
	present *provider
	start   time.Time
}

func (v pastVerifier) Verify(name string, message []byte, sig security.Signature) error {
	_, err := v.present.signer(name, message, sig, v.holder)
	return err
}

// holder verifies a chain now, or else at the first moment since start at which all of it
// had been issued. Only the first result is cached, so the second cannot pass as current.
func (v pastVerifier) holder(name string, chain []byte) (*pki.Holder, error) {
	holder, err := v.present.holder(name, chain)
	if err == nil || len(chain) > maxChainBytes {
		return holder, err
	}
	certs, parseErr := x509.ParseCertificates(chain)
	at := v.start
	for _, cert := range certs {
		if cert.NotBefore.After(at) {
			at = cert.NotBefore
		}
	}
	if parseErr != nil || at.After(time.Now()) {
		return nil, err
	}
	return v.present.trust.VerifyAt(v.present.peers, certs, at)
}
