package enrol

import (
	"crypto"
	"crypto/x509"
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

// CallerLifetime is the default lifetime of an operator's certificate.
const CallerLifetime = 365 * 24 * time.Hour

// A callerCA keeps its records in these files, beside its key.
const (
	issuedDir   = "callers/"
	revokedFile = "revoked-callers.pem"
)

// A callerCA is the caller CA on an administrator's machine. It keeps its own records of what it
// issued and revoked, so it does not have to trust the broker's, and it works without a broker.
type callerCA struct {
	cfg       *config.Config
	authority *pki.Authority
	dir       configDir
	revoked   pki.Revocations
}

// openCallerCA reads the caller CA that an administrator's configuration names.
func openCallerCA(cfg *config.Config) (ca *callerCA, err error) {
	if err := trust.Require(cfg, config.X509CallerCA, config.X509CallerCAKey); err != nil {
		return nil, fmt.Errorf("operators are added and revoked where the caller CA's key is, "+
			"by an administrator or the site's own CA: %w", err)
	}
	key := config.X509CallerCAKey.Get(cfg)
	ca = &callerCA{cfg: cfg, dir: configDir(filepath.Dir(key))}
	ca.authority, err = pki.LoadAuthority(config.X509CallerCA.Get(cfg), key)
	if err != nil {
		return nil, err
	}
	ca.revoked, err = pki.ReadRevocations(ca.dir.path(revokedFile))
	return ca, err
}

// mergeRevocations stores those of the PEM-encoded revocation lists that this CA signed.
func (ca *callerCA) mergeRevocations(text []byte) error {
	lists, err := pki.ParseRevocations(text)
	if err != nil {
		return fmt.Errorf("the revocation lists: %w", err)
	}
	merged, grew := ca.revoked.Merge(lists.SignedBy(ca.authority.Cert))
	ca.revoked = merged
	if !grew {
		return nil
	}
	return merged.Write(ca.dir.path(revokedFile))
}

// revoke returns a PEM-encoded revocation list that holds name and every earlier revocation.
func (ca *callerCA) revoke(name string) ([]byte, error) {
	lists, err := ca.authority.Revoke(ca.revoked, name)
	return lists.Encode(), err
}

// issue returns a new certificate for an operator. It refuses a key whose certificate was revoked.
// Certificates are public, so whoever stole the key could use the new one.
func (ca *callerCA) issue(name string, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	issued, err := ca.issued()
	if err != nil {
		return nil, err
	}
	var earlier []*x509.Certificate
	for _, old := range slices.Concat(issued...) {
		same := pki.SameKey(key, old.PublicKey)
		if same && ca.revoked.Revokes(old) {
			return nil, fmt.Errorf("that key was revoked with %s; make a new one", old.Subject.CommonName)
		}
		// On a case-insensitive file system, names that differ only in case share one file.
		if strings.EqualFold(old.Subject.CommonName, name) && !same && !slices.ContainsFunc(earlier, old.Equal) {
			earlier = append(earlier, old)
		}
	}
	earliest := ca.revoked.Earliest(ca.authority.Cert, name)
	cert, err := ca.authority.Issue(
		pki.Request{Role: pki.Caller, Name: name, Key: key, Lifetime: lifetime, Earliest: earliest},
	)
	if err != nil {
		return nil, err
	}
	awaitValidity(cert)
	return cert, ca.dir.write(issuedDir+name+".pem", pki.EncodeCertificates(slices.Insert(earlier, 0, cert)...))
}

// issued returns a history for each name: the latest certificate that this CA issued, then one
// certificate for each of the name's earlier keys.
func (ca *callerCA) issued() (histories [][]*x509.Certificate, err error) {
	entries, err := os.ReadDir(ca.dir.path(issuedDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if filepath.Ext(e.Name()) == ".pem" {
			history, err := pki.ReadCertificates(ca.dir.path(issuedDir + e.Name()))
			if err != nil {
				return nil, err
			}
			histories = append(histories, history)
		}
	}
	return histories, nil
}

// holders returns the operators to whom this CA has issued a certificate.
func (ca *callerCA) holders() (holders []protocol.Holder, err error) {
	issued, err := ca.issued()
	for _, history := range issued {
		cert := history[0]
		h := protocol.Holder{
			Kind:    protocol.KindCaller,
			Name:    cert.Subject.CommonName,
			Key:     pki.KeyDigest(cert.PublicKey),
			Expires: protocol.At(cert.NotAfter),
		}
		if at, _ := ca.revoked.Revoked(ca.authority.Cert, h.Name); ca.revoked.Revokes(cert) {
			h.Revoked = protocol.At(at)
		}
		holders = append(holders, h)
	}
	return holders, err
}

// writeOperatorFiles writes into dir everything that the holder of cert needs, except the private
// key. It keeps an existing client.cfg, so a renewal can be written into the same directory.
func (ca *callerCA) writeOperatorFiles(dir string, cert *x509.Certificate) error {
	bootstrap, err := bootstrapOf(ca.cfg)
	if err != nil {
		return err
	}
	brokers, err := brokerAddresses(brokersOf(ca.cfg))
	if err != nil {
		return err
	}
	name, out := cert.Subject.CommonName, configDir(dir)
	s := newSettings("# Written by mco cert issue.")
	s.connect(brokers, name+".pem", name+".key")
	s.set("collectives", strings.Join(bootstrap.Collectives, ","))
	s.set("main_collective", config.MainCollective.Get(ca.cfg))
	return errors.Join(
		out.write(name+".pem", pki.EncodeCertificates(cert)),
		out.write(nodeCAFile, []byte(bootstrap.NodeCA)), out.write(callerCAFile, []byte(bootstrap.CallerCA)),
		out.writeNew("client.cfg", s.bytes()),
	)
}

// awaitValidity waits until cert is valid. A certificate that is issued just after a revocation may
// start up to a second in the future.
func awaitValidity(cert *x509.Certificate) {
	time.Sleep(min(time.Until(cert.NotBefore), 2*time.Second))
}
