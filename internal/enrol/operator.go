package enrol

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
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

// What an office keeps beside the caller CA's key.
const (
	issuedDir   = "callers/"
	revokedFile = "revoked-callers.pem"
)

// An office is the caller CA on an administrator's machine. It keeps its own
// record of what it issued and revoked, so that it need not take the broker's
// word for that, and works with no broker at all.
type office struct {
	cfg     *config.Config
	ca      *pki.Authority
	dir     folder
	revoked pki.Revocations
}

// openOffice reads the caller CA that an administrator's configuration names.
func openOffice(cfg *config.Config) (o *office, err error) {
	if err := trust.Require(cfg, config.X509CallerCA, config.X509CallerCAKey); err != nil {
		return nil, fmt.Errorf("operators are added and revoked where the caller CA's key is, by an administrator or the site's own CA: %w", err)
	}
	key := config.X509CallerCAKey.Get(cfg)
	o = &office{cfg: cfg, dir: folder(filepath.Dir(key))}
	if o.ca, err = pki.LoadAuthority(config.X509CallerCA.Get(cfg), key); err != nil {
		return nil, err
	}
	o.revoked, err = pki.ReadRevocations(o.dir.path(revokedFile))
	return o, err
}

// learn keeps those of the lists in PEM text that the CA signed.
func (o *office) learn(text []byte) error {
	lists, err := pki.ParseRevocations(text)
	if err != nil {
		return fmt.Errorf("the revocation lists: %w", err)
	}
	merged, grew := o.revoked.Merge(lists.SignedBy(o.ca.Cert))
	if o.revoked = merged; !grew {
		return nil
	}
	return merged.Write(o.dir.path(revokedFile))
}

// revoke returns the PEM of a list that adds name to all that the office knows.
func (o *office) revoke(name string) ([]byte, error) {
	lists, err := o.ca.Revoke(o.revoked, name)
	return lists.Encode(), err
}

// issue returns an operator's certificate. It refuses the key of one that was
// revoked: certificates are public, so whoever stole that key would be back.
func (o *office) issue(name string, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	issued, err := o.issued()
	if err != nil {
		return nil, err
	}
	var earlier []*x509.Certificate
	for _, old := range slices.Concat(issued...) {
		same := pki.SameKey(key, old.PublicKey)
		if same && o.revoked.Revokes(old) {
			return nil, fmt.Errorf("that key was revoked with %s; make a new one", old.Subject.CommonName)
		}
		// Where letter case does not tell files apart, these share one.
		if strings.EqualFold(old.Subject.CommonName, name) && !same && !slices.ContainsFunc(earlier, old.Equal) {
			earlier = append(earlier, old)
		}
	}
	cert, err := o.ca.Issue(pki.Request{Role: pki.Caller, Name: name, Key: key, Lifetime: lifetime, Earliest: o.revoked.Earliest(o.ca.Cert, name)})
	if err != nil {
		return nil, err
	}
	awaitValidity(cert)
	return cert, o.dir.write(issuedDir+name+".pem", pki.EncodeCertificates(slices.Insert(earlier, 0, cert)...))
}

// issued returns, for each name, the latest certificate that this office issued,
// then one for each of the name's earlier keys.
func (o *office) issued() (histories [][]*x509.Certificate, err error) {
	entries, err := os.ReadDir(o.dir.path(issuedDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if filepath.Ext(e.Name()) == ".pem" {
			history, err := pki.ReadCertificates(o.dir.path(issuedDir + e.Name()))
			if err != nil {
				return nil, err
			}
			histories = append(histories, history)
		}
	}
	return histories, nil
}

// holders returns the operators that this office issued to.
func (o *office) holders() (holders []protocol.Holder, err error) {
	issued, err := o.issued()
	for _, history := range issued {
		cert := history[0]
		h := protocol.Holder{Kind: protocol.KindCaller, Name: cert.Subject.CommonName, Key: pki.KeyDigest(cert.PublicKey), Expires: protocol.At(cert.NotAfter)}
		if at, _ := o.revoked.Revoked(o.ca.Cert, h.Name); o.revoked.Revokes(cert) {
			h.Revoked = protocol.At(at)
		}
		holders = append(holders, h)
	}
	return holders, err
}

// deliver writes into dir all that the holder of cert needs beside NAME.key. It
// keeps a client.cfg that is there, so that a renewal can be delivered over it.
func (o *office) deliver(dir string, cert *x509.Certificate) error {
	bundle, err := bundleOf(o.cfg)
	if err != nil {
		return err
	}
	brokers, err := brokerAddresses(brokersOf(o.cfg))
	if err != nil {
		return err
	}
	name, out := cert.Subject.CommonName, folder(dir)
	s := newSettings("# Written by mco cert issue.")
	s.connect(brokers, name+".pem", name+".key")
	s.set("collectives", strings.Join(bundle.Collectives, ","))
	s.set("main_collective", config.MainCollective.Get(o.cfg))
	return errors.Join(
		out.write(name+".pem", pki.EncodeCertificates(cert)),
		out.write(nodeCAFile, []byte(bundle.NodeCA)), out.write(callerCAFile, []byte(bundle.CallerCA)),
		out.writeNew("client.cfg", s.bytes()),
	)
}

// brokersOf returns the addresses of a configuration's pool.
func brokersOf(cfg *config.Config) (addresses []string) {
	for _, member := range config.NATSPool.Members(cfg) {
		addresses = append(addresses, member.Address(cfg))
	}
	return addresses
}

// bundleOf returns the CAs and collectives that an operator's configuration trusts.
func bundleOf(cfg *config.Config) (b Bundle, err error) {
	if scheme := config.SecurityProvider.Get(cfg); scheme != "x509" {
		return b, fmt.Errorf("this sets up hosts for securityprovider x509, but %s has %s", cfg.File(), scheme)
	}
	if err := trust.Require(cfg, config.X509NodeCA, config.X509CallerCA); err != nil {
		return b, err
	}
	nodes, err := pki.ReadCertificates(config.X509NodeCA.Get(cfg))
	if err != nil {
		return b, err
	}
	callers, err := pki.ReadCertificates(config.X509CallerCA.Get(cfg))
	return Bundle{
		NodeCA: string(pki.EncodeCertificates(nodes...)), CallerCA: string(pki.EncodeCertificates(callers...)),
		Collectives: config.Collectives.Get(cfg),
	}, err
}
