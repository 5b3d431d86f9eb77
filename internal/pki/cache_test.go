package pki_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
)

type memoryCache map[[sha256.Size]byte]bool

func (m memoryCache) Has(key [sha256.Size]byte) bool { return m[key] }
func (m memoryCache) Add(key [sha256.Size]byte)      { m[key] = true }

func TestTheCacheAgreesWithVerify(t *testing.T) {
	for name, key := range map[string]crypto.Signer{
		"Ed25519": pki.NewKey(),
		"ECDSA":   pkitest.Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"RSA":     pkitest.Must(rsa.GenerateKey(rand.Reader, 2048)),
	} {
		// Dates from 2050 on are written another way.
		for _, year := range []int{2030, 2060} {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)))
				ca := pkitest.CA(t, pki.Node)
				trust := pkitest.Must(pki.NewTrust(pki.TrustFiles{NodeCA: ca.CertFile}))
				cert, known := ca.Issue(t, pki.Node, "web", key).Cert, memoryCache{}
				if trust.FromCache(known, "web", []*x509.Certificate{cert}) != nil {
					t.Fatal("the cache returned what was never verified")
				}
				want := pkitest.Must(trust.Verify(pki.Node, []*x509.Certificate{cert}))
				trust.AddToCache(known, want, []*x509.Certificate{cert})
				got := trust.FromCache(known, "web", []*x509.Certificate{cert})
				if got == nil || got.Name != "web" || !pki.SameKey(got.Key, want.Key) ||
					!got.NotBefore.Equal(want.NotBefore) ||
					!got.NotAfter.Equal(want.NotAfter) {
					t.Errorf("%s in %d: the cache returned %+v, want %+v", name, year, got, want)
				}
				if trust.FromCache(known, "db", []*x509.Certificate{cert}) != nil {
					t.Error("the cache returned it under another name")
				}
			})
		}
	}
}

func TestTheCacheHeedsARevokedSerial(t *testing.T) {
	ca := pkitest.SiteCert(t, nil, "site", true, pki.NewKey())
	web, db := pkitest.SiteCert(t, &ca, "web", false, pki.NewKey()), pkitest.SiteCert(t, &ca, "db", false, pki.NewKey())
	files, known := pki.TrustFiles{NodeCA: ca.CertFile}, memoryCache{}
	before := pkitest.Must(pki.NewTrust(files))
	for _, h := range []pkitest.Holder{web, db} {
		chain := []*x509.Certificate{h.Cert}
		before.AddToCache(known, pkitest.Must(before.Verify(pki.Node, chain)), chain)
	}
	files.CRL = pkitest.Write(t, ca.CertFile+".crl", ca.SiteCRL(db))
	after := pkitest.Must(pki.NewTrust(files))
	if after.FromCache(known, "web", []*x509.Certificate{web.Cert}) == nil ||
		after.FromCache(known, "db", []*x509.Certificate{db.Cert}) != nil {
		t.Error("just the revoked one must be forgotten")
	}
}
