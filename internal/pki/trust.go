package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"example.org/muster/internal/base/textfile"
)

// MaxChain is the most certificates that a peer may present.
const MaxChain = 5

// ErrRevoked reports a certificate that a revocation list names.
var ErrRevoked = errors.New("has been revoked")

// TrustFiles names the CA certificates and revocation lists to use. Every field may be
// empty.
type TrustFiles struct {
	CallerCA, NodeCA string
	// Callers are patterns, as for [path.Match], of the common names that are
	// callers. They are needed when one CA issues to both sides.
	Callers []string
	// CRL is the site's own file of revocation lists, which must exist.
	CRL string
	// Revoked is where Muster keeps the lists that it distributes.
	Revoked string
}

// A Trust verifies certificates against CA files and revocation lists, which it
// rereads when they change. While one of the files is unreadable, it refuses every
// certificate. It is safe for concurrent use.
type Trust struct {
	files   TrustFiles
	roots   *textfile.Watched[*roots]
	revoked *textfile.Watched[Revocations]
}

type roots struct {
	callers, nodes caSet
	// digest covers every file and setting that decides a certificate's role.
	digest [sha256.Size]byte
}

type caSet struct {
	certs []*x509.Certificate
	pool  *x509.CertPool
}

// NewTrust reads the files and reports what is wrong with them.
func NewTrust(files TrustFiles) (*Trust, error) {
	for _, pattern := range files.Callers {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fmt.Errorf("the callers pattern %q: %w", pattern, err)
		}
	}
	t := &Trust{files: files}
	t.roots = textfile.Watch(t.loadRoots, files.CallerCA, files.NodeCA)
	// A revocation that was seen once stays in force, even if an older file is put
	// back.
	var seen Revocations
	t.revoked = textfile.Watch(func() (Revocations, error) {
		current, err := t.loadRevocations()
		seen, _ = seen.Merge(current)
		return seen, err
	}, files.CRL, files.Revoked)
	if _, err := t.roots.Get(); err != nil {
		return nil, err
	}
	if _, err := t.revoked.Get(); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Trust) loadRoots() (*roots, error) {
	callers, err := loadCASet(t.files.CallerCA)
	if err != nil {
		return nil, err
	}
	nodes, err := loadCASet(t.files.NodeCA)
	if err != nil {
		return nil, err
	}
	if len(t.files.Callers) == 0 && slices.ContainsFunc(callers.certs, func(ca *x509.Certificate) bool {
		return slices.ContainsFunc(nodes.certs, ca.Equal)
	}) {
		return nil, fmt.Errorf(
			"the CA in %s issues to both callers and nodes: list the callers' certificate names in plugin.x509.callers",
			t.files.CallerCA,
		)
	}
	described := fmt.Appendf(nil, "%q %s,%s", t.files.Callers, EncodeCertificates(callers.certs...),
		EncodeCertificates(nodes.certs...))
	return &roots{callers, nodes, sha256.Sum256(described)}, nil
}

func loadCASet(file string) (b caSet, err error) {
	b.pool = x509.NewCertPool() // Never nil, which would mean the system's roots.
	if file == "" {
		return b, nil
	}
	b.certs, err = ReadCertificates(file)
	for _, cert := range b.certs {
		b.pool.AddCert(cert)
	}
	return b, err
}

func (t *Trust) loadRevocations() (all Revocations, err error) {
	if t.files.Revoked != "" {
		all, err = ReadRevocations(t.files.Revoked)
		if err != nil {
			return Revocations{}, err
		}
	}
	if t.files.CRL == "" {
		return all, nil
	}
	site, err := ReadSiteRevocations(t.files.CRL)
	if err != nil {
		return Revocations{}, err
	}
	r, err := t.roots.Fresh()
	if err != nil {
		return Revocations{}, err
	}
	// The other lists may be those of intermediate CAs that peers present.
	if site.SignedBy(slices.Concat(r.callers.certs, r.nodes.certs)...).Empty() {
		return Revocations{}, fmt.Errorf("%s: none of its lists is signed by a configured CA", t.files.CRL)
	}
	all, _ = all.Merge(site)
	return all, nil
}

// Authorities returns the CA certificates of a role.
func (t *Trust) Authorities(role Role) ([]*x509.Certificate, error) {
	r, err := t.roots.Get()
	if err != nil {
		return nil, err
	}
	if role == Caller {
		return r.callers.certs, nil
	}
	return r.nodes.certs, nil
}

// Revocations returns the lists in force, looking at their files now.
func (t *Trust) Revocations() (Revocations, error) { return t.revoked.Fresh() }

// Verify returns the holder of chain, leaf first, if it is valid in that role
// now. No certificate is valid both as a caller's and as a node's.
func (t *Trust) Verify(role Role, chain []*x509.Certificate) (*Holder, error) {
	return t.VerifyAt(role, chain, time.Now())
}

// VerifyAt is like Verify, but judges the certificates' dates at the given time. The CAs
// and the revocations are still the present ones.
func (t *Trust) VerifyAt(role Role, chain []*x509.Certificate, at time.Time) (*Holder, error) {
	if len(chain) == 0 || len(chain) > MaxChain {
		return nil, fmt.Errorf("expected 1 to %d certificates, got %d", MaxChain, len(chain))
	}
	leaf := chain[0]
	name := leaf.Subject.CommonName
	if role != Broker { // A broker is known by its host names.
		if err := CheckName(name); err != nil {
			return nil, fmt.Errorf("the certificate's common name: %w", err)
		}
	}
	for _, cert := range chain {
		if err := CheckKey(cert.PublicKey); err != nil {
			return nil, fmt.Errorf("the certificate of %.64q: %w", name, err)
		}
	}
	r, err := t.roots.Get()
	if err != nil {
		return nil, err
	}
	verified, err := t.chainFor(role, r, chain, at)
	if err != nil {
		return nil, fmt.Errorf("the certificate of %.64q is not valid for a %s: %w", name, role, err)
	}
	h := &Holder{
		Role:      role,
		Name:      name,
		Key:       leaf.PublicKey,
		NotBefore: leaf.NotBefore,
		NotAfter:  leaf.NotAfter,
		roots:     r,
	}
	// A file that holds an intermediate CA and its root gives several
	// chains. A revocation in any of them counts.
	for _, cert := range slices.Concat(verified...) {
		id := certIDOf(cert)
		isRoot := cert != leaf && bytes.Equal(cert.RawIssuer, cert.RawSubject)
		if !isRoot && !slices.Contains(h.chain, id) {
			h.chain = append(h.chain, id)
		}
	}
	for _, chain := range verified {
		h.anchors = append(h.anchors, chain[len(chain)-1])
	}
	for _, cert := range verified[0] {
		if cert.NotAfter.Before(h.NotAfter) {
			h.NotAfter = cert.NotAfter
		}
	}
	if err := t.checkAt(h, at); err != nil {
		return nil, err
	}
	return h, nil
}

func (t *Trust) chainFor(role Role, r *roots, chain []*x509.Certificate, at time.Time) ([][]*x509.Certificate, error) {
	listed := MatchAny(t.files.Callers, chain[0].Subject.CommonName)
	issuedBy := func(b caSet) bool {
		_, err := b.verify(chain, x509.ExtKeyUsageAny, at)
		return err == nil
	}
	switch role {
	case Caller:
		if len(t.files.Callers) > 0 && !listed {
			return nil, errors.New("plugin.x509.callers does not list it")
		}
		if !listed && issuedBy(r.nodes) {
			return nil, errors.New("the node CA issued it")
		}
		return r.callers.verify(chain, x509.ExtKeyUsageClientAuth, at)
	case Node:
		if listed && (t.files.CallerCA == "" || issuedBy(r.callers)) {
			return nil, errors.New("plugin.x509.callers lists it as a caller's")
		}
		return r.nodes.verify(chain, x509.ExtKeyUsageClientAuth, at)
	}
	return r.nodes.verify(chain, x509.ExtKeyUsageServerAuth, at)
}

func (b caSet) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage, at time.Time) ([][]*x509.Certificate, error) {
	opts := x509.VerifyOptions{Roots: b.pool, KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: at}
	if len(chain) > 1 {
		opts.Intermediates = x509.NewCertPool()
		for _, cert := range chain[1:] {
			opts.Intermediates.AddCert(cert)
		}
	}
	return chain[0].Verify(opts)
}
