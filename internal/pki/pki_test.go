package pki_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"
	"pgregory.net/rapid"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
)

func TestOnlyABrokersCertificateCanServe(t *testing.T) {
	ca := pkitest.CA(t, pki.Node)
	trust := pkitest.Must(pki.NewTrust(pki.TrustFiles{NodeCA: ca.CertFile}))
	for role, want := range map[pki.Role]string{pki.Broker: "", pki.Node: "incompatible key usage"} {
		_, err := trust.Verify(pki.Broker, []*x509.Certificate{ca.Issue(t, role, "localhost", pki.NewKey()).Cert})
		securitytest.Want(t, err, want)
	}
}

func TestABrokerIsNotTheNodeOfItsName(t *testing.T) {
	ca := pkitest.CA(t, pki.Node)
	broker := ca.Issue(t, pki.Broker, "broker", pki.NewKey()).Cert
	if pkitest.Must(ca.Revoke(pki.Revocations{}, "broker")).Revokes(broker) {
		t.Error("revoking the node revoked the broker")
	}
	_, err := pkitest.Must(pki.NewTrust(pki.TrustFiles{NodeCA: ca.CertFile})).
		Verify(pki.Node, []*x509.Certificate{broker})
	securitytest.Want(t, err, "not a valid name")
}

func TestANodesCertificateIsSmall(t *testing.T) {
	cert := pkitest.CA(t, pki.Node).Issue(t, pki.Node, "web01.example.com", pki.NewKey()).Cert
	if len(cert.Raw) > 350 {
		t.Errorf("it has %d bytes, which travel with every reply", len(cert.Raw))
	}
}

func TestRevokingANameSparesLaterCertificates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := pkitest.CA(t, pki.Node)
		issue := func(name string, earliest time.Time) *x509.Certificate {
			return pkitest.Must(
				ca.Authority.Issue(
					pki.Request{
						Role:     pki.Node,
						Name:     name,
						Key:      pki.NewKey().Public(),
						Lifetime: time.Hour,
						Earliest: earliest,
					},
				),
			)
		}
		before, other := issue("web01", time.Time{}), issue("web02", time.Time{})
		first := pkitest.Must(ca.Revoke(pki.Revocations{}, "web01"))
		time.Sleep(time.Minute)
		racing, rejoined := issue("web01", time.Time{}), issue("web01", first.Earliest(ca.Cert, "web01"))
		got := []bool{first.Revokes(before), first.Revokes(racing), first.Revokes(other), first.Revokes(rejoined)}
		if want := []bool{true, true, false, false}; !slices.Equal(got, want) {
			t.Errorf("revoked: %v, want %v", got, want)
		}

		// Twice within one second, with a certificate in between.
		second := pkitest.Must(ca.Revoke(first, "web01"))
		again := issue("web01", second.Earliest(ca.Cert, "web01"))
		third := pkitest.Must(ca.Revoke(second, "web01"))
		if !second.Revokes(rejoined) || second.Revokes(again) || !third.Revokes(again) {
			t.Error("a repeated revocation must cover exactly the certificates before it")
		}
	})
}

func TestNoOrderOfListsUndoesARevocation(t *testing.T) {
	ca := pkitest.CA(t, pki.Caller)
	names := []string{"alice", "bob", "carol", "dave"}
	rapid.Check(t, func(t *rapid.T) {
		// Each list builds on any earlier one, as when administrators diverge.
		lists, revoked := []pki.Revocations{{}}, map[string]bool{}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 1, 5).Draw(t, "names") {
			lists = append(lists, pkitest.Must(ca.Revoke(lists[rapid.IntRange(0, len(lists)-1).Draw(t, "base")], name)))
			revoked[name] = true
		}
		var all pki.Revocations
		for _, i := range rapid.Permutation([]int{0, 1, 2, 3, 4, 5}).Draw(t, "order") {
			all, _ = all.Merge(pkitest.Must(pki.ParseRevocations(lists[i%len(lists)].Encode())))
		}
		for _, name := range names {
			if _, got := all.Revoked(ca.Cert, name); got != revoked[name] {
				t.Fatalf("%s revoked: %v", name, got)
			}
		}
		for _, l := range lists {
			if _, grew := all.Merge(l); grew {
				t.Fatal("a list was news twice")
			}
		}
		if n := bytes.Count(pkitest.Must(ca.Revoke(all, "eve")).Encode(), []byte("BEGIN")); n != 1 {
			t.Fatalf("the next revocation has %d lists, want them joined in one", n)
		}
	})
}

func TestOnlyTheCAsOwnListsCount(t *testing.T) {
	ca := pkitest.CA(t, pki.Caller)
	impostor := pkitest.SiteCert(t, nil, ca.Cert.Subject.CommonName, true, pki.NewKey())
	if !pkitest.Must(impostor.Revoke(pki.Revocations{}, "alice")).SignedBy(ca.Cert).Empty() {
		t.Error("a list signed by another key under the CA's name was kept")
	}
	if pkitest.Must(ca.Revoke(pki.Revocations{}, "alice")).SignedBy(ca.Cert).Empty() {
		t.Error("the CA's own list was dropped")
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	ca := pkitest.CA(t, pki.Node)
	clean := pki.EncodeCertificates(ca.Cert, ca.Cert)
	for name, c := range map[string]struct {
		text []byte
		want string
	}{
		"CRLF and BOM":   {append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))...), ""},
		"openssl -text":  {append([]byte("Certificate:\n    Data:\n\n"), clean...), ""},
		"no last LF":     {bytes.TrimSpace(clean), ""},
		"second damaged": {clean[:len(clean)-40], "damaged"},
		"DER":            {ca.Cert.Raw, "no -----BEGIN CERTIFICATE"},
	} {
		certs, err := pki.ReadCertificates(pkitest.Write(t, filepath.Join(t.TempDir(), "ca.pem"), c.text))
		securitytest.Want(t, err, c.want)
		if c.want == "" && len(certs) != 2 {
			t.Errorf("%s: read %d certificates, want 2", name, len(certs))
		}
	}
}

func TestPublicKeyForms(t *testing.T) {
	key := pkitest.Must(rsa.GenerateKey(rand.Reader, 2048))
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	for _, text := range [][]byte{
		encode("PUBLIC KEY", pkitest.Must(x509.MarshalPKIXPublicKey(key.Public()))),
		encode("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&key.PublicKey)),
		encode("CERTIFICATE REQUEST", pkitest.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key))),
		pki.EncodeCertificates(pkitest.SiteCert(t, nil, "alice", false, key).Cert),
		ssh.MarshalAuthorizedKey(pkitest.Must(ssh.NewPublicKey(key.Public()))),
	} {
		if got, err := pki.ParsePublicKey(text); err != nil || !pki.SameKey(key.Public(), got) {
			t.Errorf("%.30q: %v", text, err)
		}
	}
	_, err := pki.ParsePublicKey(pkitest.Must(pki.EncodeKey(key)))
	securitytest.Want(t, err, `holds a "PRIVATE KEY"`)
	weak := pkitest.Must(rsa.GenerateKey(rand.Reader, 1024))
	_, err = pki.ParsePublicKey(encode("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&weak.PublicKey)))
	securitytest.Want(t, err, "not 1024")
}
