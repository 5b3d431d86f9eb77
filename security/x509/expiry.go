package x509

import (
	"crypto/x509"
	"slices"

	"example.org/muster/security"
)

var _ security.Expirer = (*provider)(nil)

// Expiry implements [security.Expirer]. A chain expires with the first of its certificates to do so.
func (p *provider) Expiry(sig security.Signature) security.Expiry {
	chain, err := x509.ParseCertificates(sig.Credential)
	if err != nil || len(chain) == 0 {
		return security.Expiry{}
	}
	first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return security.Expiry{At: first.NotAfter, Certain: true}
}
