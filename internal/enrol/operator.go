package enrol

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
)

// CallerLifetime is the usual life of an operator's certificate.
const CallerLifetime = 365 * 24 * time.Hour

// Request makes NAME.key in dir, unless it is there, and a certificate request
// for it, whose path it returns.
func Request(dir, name string) (string, error) {
	if err := pki.CheckName(name); err != nil {
		return "", err
	}
	key, err := folder(dir).key(name + ".key")
	if err != nil {
		return "", err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}, key)
	if err != nil {
		return "", err
	}
	return folder(dir).path(name + ".csr"), folder(dir).write(name+".csr", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
}

// An Office is the caller CA on an administrator's machine. It keeps its own
// copy of the revocation lists beside the key, so that it need not take the
// broker's word for what was revoked.
type Office struct {
	cfg     *config.Config
	ca      *pki.Authority
	file    string
	revoked pki.Revocations
}

// OpenOffice reads the caller CA that an administrator's configuration names.
func OpenOffice(cfg *config.Config) (o *Office, err error) {
	if err := trust.Require(cfg, "plugin.x509.caller_ca", "plugin.x509.caller_ca_key"); err != nil {
		return nil, fmt.Errorf("operators are added and revoked where the caller CA's key is, by an administrator or the site's own CA: %w", err)
	}
	key := cfg.Path("plugin.x509.caller_ca_key")
	o = &Office{cfg: cfg, file: filepath.Join(filepath.Dir(key), "revoked-callers.pem")}
	if o.ca, err = pki.LoadAuthority(cfg.Path("plugin.x509.caller_ca"), key); err != nil {
		return nil, err
	}
	o.revoked, err = pki.ReadRevocations(o.file)
	return o, err
}

// Learn keeps those of the lists in PEM text that the CA signed.
func (o *Office) Learn(text []byte) error {
	lists, err := pki.ParseRevocations(text)
	if err != nil {
		return fmt.Errorf("the revocation lists: %w", err)
	}
	merged, grew := o.revoked.Merge(lists.SignedBy(o.ca.Cert))
	if o.revoked = merged; !grew {
		return nil
	}
	return merged.Write(o.file)
}

// Revoke returns the PEM of a list that adds name to all that the office knows.
func (o *Office) Revoke(name string) ([]byte, error) {
	lists, err := o.ca.Revoke(o.revoked, name)
	return lists.Encode(), err
}

// Issue returns an operator's certificate.
func (o *Office) Issue(name string, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	cert, err := o.ca.Issue(pki.Request{Role: pki.Caller, Name: name, Key: key, Lifetime: lifetime, Earliest: o.revoked.Earliest(o.ca.Cert, name)})
	if err == nil {
		awaitValidity(cert)
	}
	return cert, err
}

// Revokes reports whether the office knows cert to be revoked.
func (o *Office) Revokes(cert *x509.Certificate) bool { return o.revoked.Revokes(cert) }

// Deliver writes into dir all that the holder of cert needs beside NAME.key. It
// keeps a client.cfg that is there, so that a renewal can be delivered over it.
func (o *Office) Deliver(dir string, cert *x509.Certificate) error {
	bundle, err := BundleOf(o.cfg)
	if err != nil {
		return err
	}
	brokers, err := brokerAddresses(Brokers(o.cfg))
	if err != nil {
		return err
	}
	name, out := cert.Subject.CommonName, folder(dir)
	s := newSettings("# Written by mco cert issue.")
	s.connect(brokers, name+".pem", name+".key")
	s.set("collectives", strings.Join(bundle.Collectives, ","))
	s.set("main_collective", o.cfg.String("main_collective"))
	return errors.Join(
		out.write(name+".pem", pki.EncodeCertificates(cert)),
		out.write(nodeCAFile, []byte(bundle.NodeCA)), out.write(callerCAFile, []byte(bundle.CallerCA)),
		out.writeNew("client.cfg", s.bytes()),
	)
}

// Brokers returns the addresses of a configuration's pool.
func Brokers(cfg *config.Config) (addresses []string) {
	for _, member := range cfg.Pool("plugin.nats.pool") {
		addresses = append(addresses, trust.Address(cfg, member))
	}
	return addresses
}

// BundleOf returns the CAs and collectives that an operator's configuration trusts.
func BundleOf(cfg *config.Config) (b Bundle, err error) {
	if scheme := cfg.String("securityprovider"); scheme != "x509" {
		return b, fmt.Errorf("this sets up hosts for securityprovider x509, but %s has %s", cfg.File(), scheme)
	}
	if err := trust.Require(cfg, "plugin.x509.node_ca", "plugin.x509.caller_ca"); err != nil {
		return b, err
	}
	nodes, err := pki.ReadCertificates(cfg.Path("plugin.x509.node_ca"))
	if err != nil {
		return b, err
	}
	callers, err := pki.ReadCertificates(cfg.Path("plugin.x509.caller_ca"))
	return Bundle{
		NodeCA: string(pki.EncodeCertificates(nodes...)), CallerCA: string(pki.EncodeCertificates(callers...)),
		Collectives: cfg.List("collectives"),
	}, err
}
