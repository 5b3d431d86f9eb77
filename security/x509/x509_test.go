package x509_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	stdx509 "crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security"
	"example.org/muster/security/x509"
)

func ecdsaKey() crypto.Signer { return pkitest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }
func rsaKey() crypto.Signer   { return pkitest.Must(rsa.GenerateKey(rand.Reader, 2048)) }

// as returns the provider of h under shared settings: a node's if node is true.
func as(opts x509.Options, h pkitest.Holder, node bool) security.Provider {
	opts.CertFile, opts.KeyFile = h.CertFile, h.KeyFile
	if node {
		opts.Node = h.Cert.Subject.CommonName
	}
	return pkitest.Must(x509.New(opts))
}

type fleet struct {
	callers, nodes pkitest.Holder
	opts           x509.Options
}

func newFleet(t *testing.T) fleet {
	f := fleet{callers: pkitest.CA(t, pki.Caller), nodes: pkitest.CA(t, pki.Node)}
	f.opts = x509.Options{
		CallerCAFile: f.callers.CertFile,
		NodeCAFile:   f.nodes.CertFile,
		RevokedFile:  filepath.Join(t.TempDir(), "revoked.pem"),
	}
	return f
}

func (f fleet) caller(t *testing.T, name string, key crypto.Signer) security.Provider {
	return as(f.opts, f.callers.Issue(t, pki.Caller, name, key), false)
}

func (f fleet) node(t *testing.T, name string, key crypto.Signer) security.Provider {
	return as(f.opts, f.nodes.Issue(t, pki.Node, name, key), true)
}

func TestSuite(t *testing.T) {
	for kind, newKey := range map[string]func() crypto.Signer{"ed25519": pki.NewKey, "ecdsa": ecdsaKey, "rsa": rsaKey} {
		t.Run(kind, func(t *testing.T) {
			securitytest.Run(t, func(t *testing.T) securitytest.Fleet {
				f := newFleet(t)
				return securitytest.Fleet{
					Alice: f.caller(t, "alice", newKey()), Bob: f.caller(t, "bob", pki.NewKey()),
					Web: f.node(t, "web01", newKey()), DB: f.node(t, "db01", pki.NewKey()),
				}
			})
		})
	}
}

// A site has a root and an intermediate CA in one bundle, as Puppet does.
type site struct {
	root, ca pkitest.Holder
	opts     x509.Options
}

func newSite(t *testing.T) site {
	s := site{root: pkitest.SiteCert(t, nil, "Root CA: 1a2b", true, ecdsaKey())}
	s.ca = pkitest.SiteCert(t, &s.root, "CA: puppet.example.com", true, ecdsaKey())
	dir := t.TempDir()
	bundle := pkitest.Write(t, filepath.Join(dir, "ca.pem"), pki.EncodeCertificates(s.ca.Cert, s.root.Cert))
	crl := pkitest.Write(t, filepath.Join(dir, "crl.pem"), slices.Concat(s.root.SiteCRL(), s.ca.SiteCRL()))
	s.opts = x509.Options{CallerCAFile: bundle, NodeCAFile: bundle, CRLFile: crl, Callers: []string{"*.ops"}}
	return s
}

func (s site) issue(t *testing.T, name string) pkitest.Holder {
	return pkitest.SiteCert(t, &s.ca, name, false, ecdsaKey())
}

func TestSuiteWithOneSiteCA(t *testing.T) {
	securitytest.Run(t, func(t *testing.T) securitytest.Fleet {
		s := newSite(t)
		return securitytest.Fleet{
			Alice: as(s.opts, s.issue(t, "alice.ops"), false), Bob: as(s.opts, s.issue(t, "bob.ops"), false),
			Web: as(s.opts, s.issue(t, "web01"), true), DB: as(s.opts, s.issue(t, "db01"), true),
		}
	})
}

func TestSuiteWithSSLSettings(t *testing.T) {
	securitytest.Run(t, func(t *testing.T) securitytest.Fleet {
		clients, server := t.TempDir(), pkitest.SiteCert(t, nil, "servers", false, rsaKey())
		client := func(name string, key crypto.Signer) security.Provider {
			public := pem.EncodeToMemory(
				&pem.Block{Type: "PUBLIC KEY", Bytes: pkitest.Must(stdx509.MarshalPKIXPublicKey(key.Public()))},
			)
			return pkitest.Must(x509.NewSSL(x509.SSLOptions{
				ServerPublicFile:  server.CertFile,
				ClientPublicFile:  pkitest.Write(t, filepath.Join(clients, name+".pem"), public),
				ClientPrivateFile: pkitest.Write(t, filepath.Join(t.TempDir(), "key"), pkitest.Must(pki.EncodeKey(key))),
			}))
		}
		node := func(name string) security.Provider {
			return pkitest.Must(
				x509.NewSSL(x509.SSLOptions{Node: name, ServerPrivateFile: server.KeyFile, ClientDir: clients}),
			)
		}
		return securitytest.Fleet{
			Alice: client("alice", rsaKey()),
			Bob:   client("bob", ecdsaKey()),
			Web:   node("web01"),
			DB:    node("db01"),
		}
	})
}

func TestTheSharedServerKeyCannotCall(t *testing.T) {
	server := pkitest.SiteCert(t, nil, "servers", false, ecdsaKey())
	node := pkitest.Must(
		x509.NewSSL(
			x509.SSLOptions{Node: "web01", ServerPrivateFile: server.KeyFile, ClientDir: filepath.Dir(server.CertFile)},
		),
	)
	other := pkitest.Must(
		x509.NewSSL(
			x509.SSLOptions{
				ServerPublicFile:  server.CertFile,
				ClientPublicFile:  server.CertFile,
				ClientPrivateFile: server.KeyFile,
			},
		),
	)
	securitytest.Want(t, securitytest.Check(t, other, node), "every node has")
}

func TestNeitherSideCanPassForTheOther(t *testing.T) {
	f := newFleet(t)
	node, caller := f.node(t, "web01", pki.NewKey()), f.caller(t, "alice", pki.NewKey())
	securitytest.Want(t,
		securitytest.Check(t, as(f.opts, f.nodes.Issue(t, pki.Node, "alice", pki.NewKey()), false), node),
		"the node CA issued it")
	elsewhere := newFleet(t).opts // Under the fleet's own settings, such a node would not start.
	securitytest.Want(t,
		securitytest.Check(t, as(elsewhere, f.callers.Issue(t, pki.Caller, "web01", pki.NewKey()), true), caller),
		"not valid for a node")

	s := newSite(t)
	web, alice := s.issue(t, "web01"), s.issue(t, "alice.ops")
	securitytest.Want(t, securitytest.Check(t, as(s.opts, web, false), as(s.opts, web, true)),
		"plugin.x509.callers does not list it")
	securitytest.Want(t, securitytest.Check(t, as(elsewhere, alice, true), as(s.opts, alice, false)),
		"lists it as a caller's")

	s.opts.Callers, s.opts.CertFile, s.opts.KeyFile, s.opts.Node = nil, web.CertFile, web.KeyFile, "web01"
	_, err := x509.New(s.opts)
	securitytest.Want(t, err, "issues to both callers and nodes")
}

func TestANodeThatCouldCommandDoesNotStart(t *testing.T) {
	s := newSite(t)
	web := s.issue(t, "web01.example.com")
	for name, c := range map[string]struct {
		nodeCA, want string
		callers      []string
	}{
		"one CA, given only for callers": {want: "would pass as a caller's"},
		"a pattern that fits nodes":      {s.opts.NodeCAFile, "would pass as a caller's", []string{"*.example.com"}},
		"a pattern that does not":        {callers: []string{"*.ops.example.com"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := x509.New(x509.Options{
				Node: "web01.example.com", CertFile: web.CertFile, KeyFile: web.KeyFile,
				CallerCAFile: s.opts.CallerCAFile, NodeCAFile: c.nodeCA, Callers: c.callers,
			})
			securitytest.Want(t, err, c.want)
		})
	}
}

func TestANodeCABelowTheCallerCAMakesNoCallers(t *testing.T) {
	s := newSite(t)
	opts := x509.Options{CallerCAFile: s.root.CertFile, NodeCAFile: s.ca.CertFile}
	web := s.issue(t, "web01")
	pkitest.Write(t, web.CertFile, pki.EncodeCertificates(web.Cert, s.ca.Cert))
	securitytest.Want(t, securitytest.Check(t, as(opts, web, false), as(opts, web, true)), "the node CA issued it")
}

func TestACachedCertificateIsStillChecked(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*testing.T, fleet)
		want   string
	}{
		"expired": {func(*testing.T, fleet) { time.Sleep(25 * time.Hour) }, "expired"},
		"revoked": {func(t *testing.T, f fleet) {
			pkitest.Write(t, f.opts.RevokedFile, pkitest.Must(f.callers.Revoke(pki.Revocations{}, "alice")).Encode())
		}, "revoked"},
		"CA replaced": {func(t *testing.T, f fleet) {
			pkitest.Write(t, f.callers.CertFile, pki.EncodeCertificates(pkitest.CA(t, pki.Caller).Cert))
		}, "unknown authority"},
		"CA unreadable":   {func(t *testing.T, f fleet) { pkitest.Write(t, f.callers.CertFile, "oops") }, "cert.pem"},
		"list unreadable": {func(t *testing.T, f fleet) { pkitest.Write(t, f.opts.RevokedFile, "") }, "revoked.pem"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t)
				alice, web := f.caller(t, "alice", pki.NewKey()), f.node(t, "web01", pki.NewKey())
				securitytest.Want(t, securitytest.Check(t, alice, web), "")
				c.change(t, f)
				time.Sleep(textfile.WatchInterval)
				securitytest.Want(t, securitytest.Check(t, alice, web), c.want)
			})
		})
	}
}

func TestEveryBlockOfASitesCRLApplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		aliceCert := s.issue(t, "alice.ops")
		alice, bob, web := as(s.opts, aliceCert, false), as(
			s.opts,
			s.issue(t, "bob.ops"),
			false,
		), as(s.opts, s.issue(t, "web01"), true)
		original := pkitest.Must(os.ReadFile(s.opts.CRLFile))
		publish := func(lists ...[]byte) {
			pkitest.Write(t, s.opts.CRLFile, slices.Concat(lists...))
			time.Sleep(textfile.WatchInterval)
		}

		publish(s.root.SiteCRL(), s.ca.SiteCRL(aliceCert))
		securitytest.Want(t, securitytest.Check(t, alice, web), "revoked")
		securitytest.Want(t, securitytest.Check(t, bob, web), "")
		publish(original)
		securitytest.Want(t, securitytest.Check(t, alice, web), "revoked")
		publish(newSite(t).ca.SiteCRL())
		securitytest.Want(t, securitytest.Check(t, bob, web), "none of its lists is signed by a configured CA")
		publish(s.ca.SiteCRL(), s.root.SiteCRL(s.ca))
		securitytest.Want(t, securitytest.Check(t, bob, web), "revoked")
	})
}

func TestARenewedCertificateIsUsedWithoutARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		old := f.nodes.Issue(t, pki.Node, "web01", pki.NewKey())
		web := as(f.opts, old, true)
		time.Sleep(25 * time.Hour)
		alice := f.caller(t, "alice", pki.NewKey())
		securitytest.Want(t, securitytest.Check(t, web, alice), "expired")
		pkitest.Write(t, old.CertFile, pki.EncodeCertificates(f.nodes.Issue(t, pki.Node, "web01", old.Key).Cert))
		time.Sleep(textfile.WatchInterval)
		securitytest.Want(t, securitytest.Check(t, web, alice), "")
	})
}

func TestMisconfiguration(t *testing.T) {
	f := newFleet(t)
	web := f.nodes.Issue(t, pki.Node, "web01", pki.NewKey())
	for want, change := range map[string]func(*x509.Options){
		"this node's identity is db01":       func(o *x509.Options) { o.Node = "db01" },
		"is not the key of the certificate":  func(o *x509.Options) { o.KeyFile = f.nodes.KeyFile },
		"needs the caller CA":                func(o *x509.Options) { o.CallerCAFile = "" },
		"no -----BEGIN CERTIFICATE----- blo": func(o *x509.Options) { o.CertFile = web.KeyFile },
		"missing.pem":                        func(o *x509.Options) { o.CRLFile = filepath.Join(t.TempDir(), "missing.pem") },
	} {
		opts := f.opts
		opts.Node, opts.CertFile, opts.KeyFile = "web01", web.CertFile, web.KeyFile
		change(&opts)
		_, err := x509.New(opts)
		securitytest.Want(t, err, want)
	}
}
