package trust

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/pki"
)

// A brokerVerifier checks one broker's certificate, against CA files and a revocation list that
// it rereads when they change. It is safe for concurrent use.
type brokerVerifier struct {
	host  string
	crl   string
	roots *textfile.Watched[*x509.CertPool]
	last  atomic.Pointer[verifiedChains]
}

// verifiedChains holds the chains that lead from a broker's certificates to some roots.
type verifiedChains struct {
	presented []*x509.Certificate
	roots     *x509.CertPool
	members   []*x509.Certificate // Those of all the chains.
}

func newBrokerVerifier(host string, cas []string, crl string) (*brokerVerifier, error) {
	roots := textfile.Watch(func() (*x509.CertPool, error) {
		pool := x509.NewCertPool()
		for _, file := range cas {
			certs, err := pki.ReadCertificates(file)
			if err != nil {
				return nil, err
			}
			for _, cert := range certs {
				pool.AddCert(cert)
			}
		}
		return pool, nil
	}, cas...)
	_, err := roots.Get()
	return &brokerVerifier{host: host, crl: crl, roots: roots}, err
}

func (v *brokerVerifier) verifyConnection(state tls.ConnectionState) error {
	return v.verify(state.PeerCertificates, time.Now())
}

// verify checks the signatures of a chain only once for the same certificates and roots. It
// checks the dates and the revocation list each time.
func (v *brokerVerifier) verify(presented []*x509.Certificate, now time.Time) error {
	roots, err := v.roots.Get()
	if err != nil {
		return err
	}
	verified := v.last.Load()
	if !verified.holdFor(presented, roots, now) {
		opts := x509.VerifyOptions{DNSName: v.host, Roots: roots, Intermediates: x509.NewCertPool(), CurrentTime: now}
		for _, cert := range presented[1:] {
			opts.Intermediates.AddCert(cert)
		}
		chains, err := presented[0].Verify(opts)
		if err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: presented, Err: err}
		}
		verified = &verifiedChains{presented, roots, slices.Concat(chains...)}
		v.last.Store(verified)
	}
	if v.crl == "" {
		return nil
	}
	revoked, err := pki.ReadSiteRevocations(v.crl)
	if err == nil && slices.ContainsFunc(verified.members, revoked.Revokes) {
		err = fmt.Errorf("the broker's certificate %w", pki.ErrRevoked)
	}
	return err
}

func (c *verifiedChains) holdFor(presented []*x509.Certificate, roots *x509.CertPool, now time.Time) bool {
	outOfDate := func(cert *x509.Certificate) bool { return now.Before(cert.NotBefore) || now.After(cert.NotAfter) }
	return c != nil && c.roots == roots && slices.EqualFunc(c.presented, presented, (*x509.Certificate).Equal) &&
		!slices.ContainsFunc(c.members, outOfDate)
}
