package enrol

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"

	"example.org/muster/internal/pki"
)

// Request writes a certificate request, NAME.csr, into dir and returns its path. It uses the key in
// NAME.key, which it generates if that file does not exist.
func Request(dir, name string) (string, error) {
	if err := pki.CheckName(name); err != nil {
		return "", err
	}
	key, err := configDir(dir).key(name + ".key")
	if err != nil {
		return "", err
	}
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}
	der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
	if err != nil {
		return "", err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
	return configDir(dir).path(name + ".csr"), configDir(dir).write(name+".csr", text)
}
