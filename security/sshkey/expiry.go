package sshkey

import (
	"math"
	"time"

	"golang.org/x/crypto/ssh"

	"example.org/muster/security"
)

var _ security.Expirer = (*provider)(nil)

// Expiry implements [security.Expirer]. It gives the end of the certificate that lasts longest.
// That is not certain, because a verifier may list one of the keys itself.
func (p *provider) Expiry(sig security.Signature) (expiry security.Expiry) {
	proofs, _ := decodeProofs(sig) // A malformed signature has no proofs, and so no expiry.
	for _, proof := range proofs {
		cert, isCert := proof.sent.(*ssh.Certificate)
		if !isCert {
			continue
		}
		if cert.ValidBefore > math.MaxUint32 { // This includes ssh.CertTimeInfinity.
			return security.Expiry{}
		}
		if end := time.Unix(int64(cert.ValidBefore), 0); end.After(expiry.At) {
			expiry.At = end
		}
	}
	return expiry
}
