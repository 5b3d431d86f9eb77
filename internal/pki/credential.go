package pki

import (
	"crypto"
	"crypto/tls"
	"fmt"
	"sync/atomic"

	"example.org/muster/internal/base/textfile"
)

// A Credential is a process's own certificate chain and key. They are reread when the
// certificate's file changes. It is safe for concurrent use.
type Credential struct {
	files *textfile.Watched[*Pair]
	last  atomic.Pointer[Pair]
}

// A Pair is a certificate chain and the key of its leaf.
type Pair struct {
	tls.Certificate
	Key crypto.Signer
	// Chain is the DER of each certificate in turn, leaf first.
	Chain []byte
}

// LoadCredential reads a chain and its key, and checks that they belong together.
func LoadCredential(certFile, keyFile string) (*Credential, error) {
	c := &Credential{}
	c.files = textfile.Watch(func() (*Pair, error) {
		certs, err := ReadCertificates(certFile)
		if err != nil {
			return nil, err
		}
		key, err := ReadKey(keyFile)
		if err != nil {
			return nil, err
		}
		if !SameKey(key.Public(), certs[0].PublicKey) {
			return nil, fmt.Errorf("%s is not the key of the certificate in %s", keyFile, certFile)
		}
		pair := &Pair{Certificate: tls.Certificate{PrivateKey: key, Leaf: certs[0]}, Key: key}
		for _, cert := range certs {
			pair.Certificate.Certificate = append(pair.Certificate.Certificate, cert.Raw)
			pair.Chain = append(pair.Chain, cert.Raw...)
		}
		c.last.Store(pair)
		return pair, nil
	}, certFile) // Only the certificate is watched: a new key needs a new one, and a mismatch is retried.
	if _, err := c.files.Get(); err != nil {
		return nil, err
	}
	return c, nil
}

// Pair returns the newest pair that could be read. Two files cannot be replaced
// at once, so while they disagree the last good pair stays in use.
func (c *Credential) Pair() *Pair {
	if pair, err := c.files.Get(); err == nil {
		return pair
	}
	return c.last.Load()
}
