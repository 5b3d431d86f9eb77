// Package pkitest makes certificates and their files for tests.
package pkitest

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.org/muster/internal/pki"
)

// Must returns value, and panics if there is an error in setting up a test.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Write puts data at path, with any missing directories, and returns path.
func Write[Data string | []byte](t testing.TB, path string, data Data) string {
	t.Helper()
	// A new file, so that it differs from the old even if the clock has not moved.
	staged := path + ".new"
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(staged, []byte(data), 0o600)
	}
	if err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// A Holder is a certificate and its key, in memory and in files.
type Holder struct {
	*pki.Authority
	CertFile, KeyFile string
}

func newHolder(t testing.TB, key crypto.Signer, chain ...*x509.Certificate) Holder {
	dir := t.TempDir()
	return Holder{
		Authority: &pki.Authority{Cert: chain[0], Key: key},
		CertFile:  Write(t, filepath.Join(dir, "cert.pem"), pki.EncodeCertificates(chain...)),
		KeyFile:   Write(t, filepath.Join(dir, "key.pem"), Must(pki.EncodeKey(key))),
	}
}

// CA returns one of Muster's own authorities.
func CA(t testing.TB, role pki.Role) Holder {
	ca := Must(pki.NewAuthority(role))
	return newHolder(t, ca.Key, ca.Cert)
}

// Issue returns a certificate for a day, which for a broker is for loopback.
func (ca Holder) Issue(t testing.TB, role pki.Role, name string, key crypto.Signer) Holder {
	return newHolder(t, key, Must(ca.Authority.Issue(pki.Request{
		Role: role, Name: name, Key: key.Public(), Lifetime: 24 * time.Hour, Hosts: []string{"localhost", "127.0.0.1"},
	})))
}

// SiteCert returns a certificate as a site's CA, such as Puppet's, makes them:
// a leaf is good for both ends of TLS. A nil issuer makes a root.
func SiteCert(t testing.TB, issuer *Holder, name string, isCA bool, key crypto.Signer) Holder {
	template := &x509.Certificate{
		Subject: pkix.Name{
			CommonName: name,
		},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(365 * 24 * time.Hour),
		BasicConstraintsValid: true,
		IsCA:                  isCA,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	if !isCA {
		template.KeyUsage, template.DNSNames = x509.KeyUsageDigitalSignature, []string{name}
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	parent, signer := template, key
	if issuer != nil {
		parent, signer = issuer.Cert, issuer.Key
	}
	return newHolder(t, key,
		Must(x509.ParseCertificate(Must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)))))
}

// SiteCRL returns the PEM of an ordinary list that revokes by serial number.
func (ca Holder) SiteCRL(revoked ...Holder) []byte {
	template := &x509.RevocationList{
		Number:     big.NewInt(int64(len(revoked))),
		ThisUpdate: time.Now(),
		NextUpdate: time.Now().Add(time.Hour),
	}
	for _, h := range revoked {
		template.RevokedCertificateEntries = append(template.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: h.Cert.SerialNumber, RevocationTime: time.Now()})
	}
	return pem.EncodeToMemory(
		&pem.Block{Type: "X509 CRL", Bytes: Must(x509.CreateRevocationList(rand.Reader, template, ca.Cert, ca.Key))},
	)
}
