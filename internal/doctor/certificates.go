package doctor

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
)

const (
	checkCertificate = "certificate"
	renewBroker      = "make the broker a new certificate: mcod init broker HOST --out DIR"
)

// certificates checks this host's certificates and those of its CAs. It ignores unreadable files,
// because the checks that need those files report them.
func (r *Report) certificates(cfg *config.Config) {
	if runsBroker(cfg) {
		r.ownCertificate(config.BrokerTLSCert.Get(cfg), "", renewBroker)
		r.authorities(config.BrokerNodeCA.Get(cfg), config.BrokerCallerCA.Get(cfg))
	}
	if cfg.Role() == config.Broker {
		return
	}
	issuers := config.X509NodeCA.Get(cfg)
	fix := "renew it at its CA; with Muster's own, run mcod join with a new token, and set plugin.x509.renew = true"
	if cfg.Role() == config.Client {
		issuers, fix = config.X509CallerCA.Get(cfg), "ask an administrator for a new one (mco cert issue)"
		if cfg.IsSet(config.X509CallerCAKey) {
			fix = "run mco cert renew"
		}
	}
	signing := ""
	if config.SecurityProvider.Get(cfg) == "x509" {
		signing = config.X509Cert.Get(cfg)
		r.ownCertificate(signing, issuers, fix)
		r.authorities(config.X509NodeCA.Get(cfg), config.X509CallerCA.Get(cfg))
	}
	for _, member := range config.NATSPool.Members(cfg) {
		if file, _ := trust.CertFile(cfg, member); file != signing {
			r.ownCertificate(file, "", fix)
		}
		r.authorities(member.SSLCA().Get(cfg)...)
	}
}

// ownCertificate checks the lifetimes of the chain in file. If issuers names a file of CAs, it also
// verifies the chain against them.
func (r *Report) ownCertificate(file, issuers, fix string) {
	chain, err := pki.ReadCertificates(file)
	if err != nil {
		return
	}
	before := len(r.Findings)
	for _, cert := range chain {
		r.lifetime(cert, fmt.Sprintf("%s in %s", cert.Subject.CommonName, file), fix)
	}
	if roots, err := pki.ReadCertificates(issuers); err == nil && len(r.Findings) == before {
		opts := x509.VerifyOptions{
			Roots:         poolOf(roots),
			Intermediates: poolOf(chain[1:]),
			KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
		}
		if _, err := chain[0].Verify(opts); err != nil {
			r.Fail(checkCertificate, fmt.Sprintf("%s does not lead to a CA in %s: %v", file, issuers, err),
				"append any intermediate CAs to the certificate's file, or use a certificate from that CA")
		}
	}
	r.okSince(before, checkCertificate, fmt.Sprintf("%s is valid until %s", file, formatTime(chain[0].NotAfter)))
}

// authorities checks files of CA certificates. A file may hold expired CAs, so only the one that
// expires last is checked.
func (r *Report) authorities(files ...string) {
	for _, file := range files {
		if cas, err := pki.ReadCertificates(file); err == nil {
			latest := slices.MaxFunc(cas, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
			r.lifetime(
				latest,
				"the CA in "+file,
				"add a new CA to that file on every host, then issue new certificates from it",
			)
		}
	}
}

// lifetime reports a certificate that is not yet valid, has expired or expires soon.
func (r *Report) lifetime(cert *x509.Certificate, name, fix string) {
	// The warning period is at most a quarter of the lifetime, or a short-lived certificate would always warn.
	warning := min(trust.ExpiryWarning, cert.NotAfter.Sub(cert.NotBefore)/4)
	switch left := time.Until(cert.NotAfter); {
	case time.Until(cert.NotBefore) > 0:
		r.Fail(checkCertificate, fmt.Sprintf("%s is not valid until %s", name, formatTime(cert.NotBefore)), FixClock)
	case left < 0:
		r.Fail(checkCertificate, fmt.Sprintf("%s expired on %s", name, formatTime(cert.NotAfter)), fix)
	case left < warning:
		r.Warn(checkCertificate, fmt.Sprintf("%s expires on %s", name, formatTime(cert.NotAfter)), fix)
	}
}

func poolOf(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

func formatTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }
