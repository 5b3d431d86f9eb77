// Package pki makes, reads and checks Muster's keys, certificates and revocation
// lists. An [Authority] issues and revokes certificates. A [Trust] verifies the
// certificates of peers. A [Credential] is a process's own certificate and key.
package pki

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"
)

// A Role is what a certificate's holder may be.
type Role string

// The node authority issues to nodes and brokers, the caller authority to callers.
const (
	Node   Role = "node"
	Caller Role = "caller"
	Broker Role = "broker"
)

const (
	authorityLifetime = 20 * 365 * 24 * time.Hour
	// backdate lets a host whose clock is behind accept a new certificate.
	backdate = 5 * time.Minute
)

// An Authority is a CA certificate with its key.
type Authority struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// NewKey returns a new Ed25519 key.
func NewKey() crypto.Signer {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

// NewAuthority makes a self-signed authority for nodes or for callers. Its name
// has a random part, so that two fleets' authorities are told apart.
func NewAuthority(role Role) (*Authority, error) {
	key := NewKey()
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("Muster %s CA %s", role, rand.Text()[:6])},
		NotBefore:             now.Add(-24 * time.Hour),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	cert, err := create(template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &Authority{Cert: cert, Key: key}, nil
}

// LoadAuthority reads a CA's key, and its certificate from a file that may hold others.
func LoadAuthority(certFile, keyFile string) (*Authority, error) {
	certs, err := ReadCertificates(certFile)
	if err != nil {
		return nil, err
	}
	key, err := ReadKey(keyFile)
	if err != nil {
		return nil, err
	}
	for _, cert := range certs {
		if cert.IsCA && SameKey(key.Public(), cert.PublicKey) {
			return &Authority{Cert: cert, Key: key}, nil
		}
	}
	return nil, fmt.Errorf("%s is not the key of a CA in %s", keyFile, certFile)
}

// A Request describes a certificate to issue.
type Request struct {
	Role     Role
	Name     string
	Key      crypto.PublicKey
	Lifetime time.Duration
	// Hosts are the names and addresses that a broker is reached at.
	Hosts []string
	// Earliest, if set, bounds how far the certificate is backdated. See
	// [Revocations.Earliest].
	Earliest time.Time
}

// Issue signs a certificate. It has as few fields as possible, because a node sends
// its certificate with every reply. Only a broker's certificate can serve TLS.
func (a *Authority) Issue(r Request) (*x509.Certificate, error) {
	if err := errors.Join(CheckName(r.Name), CheckKey(r.Key)); err != nil {
		return nil, err
	}
	if r.Lifetime <= 0 {
		return nil, errors.New("a certificate's lifetime must be positive")
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: r.Name},
		NotBefore:   now.Add(-min(backdate, r.Lifetime/10)),
		NotAfter:    now.Add(r.Lifetime),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if template.NotBefore.Before(r.Earliest) {
		template.NotBefore = r.Earliest
	}
	if template.NotAfter.After(a.Cert.NotAfter) {
		template.NotAfter = a.Cert.NotAfter
	}
	if r.Role == Broker {
		// No node can have this name, so revoking one never revokes a broker.
		template.Subject.CommonName = "Muster " + r.Name
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		for _, host := range r.Hosts {
			if ip := net.ParseIP(host); ip != nil {
				template.IPAddresses = append(template.IPAddresses, ip)
			} else if CheckName(host) == nil {
				template.DNSNames = append(template.DNSNames, host)
			} else {
				return nil, fmt.Errorf("%q is neither a host name nor an IP address", host)
			}
		}
	}
	return create(template, a.Cert, r.Key, a.Key)
}

func create(
	template, parent *x509.Certificate, subject crypto.PublicKey, signer crypto.Signer,
) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, subject, signer)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate for %s: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}

// Hosts returns the names and addresses that cert may serve.
func Hosts(cert *x509.Certificate) []string {
	hosts := append([]string(nil), cert.DNSNames...)
	for _, ip := range cert.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}

// RenewAt returns when cert should be replaced: halfway through its lifetime. That
// leaves the other half for a host that is switched off or unreachable.
func RenewAt(cert *x509.Certificate) time.Time {
	return cert.NotBefore.Add(cert.NotAfter.Sub(cert.NotBefore) / 2)
}
