// Package x509 signs with certificates' keys: Ed25519, ECDSA or RSA.
//
// [New] trusts certificate authorities, one for callers and one for nodes. [NewSSL]
// trusts a folder of public keys, as MCollective's ssl provider does. Callers are
// named "cert=NAME" under both. Files are reread within a second of a change. A key is
// reread when its certificate changes.
package x509

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"sync"

	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

const (
	// maxCached bounds the verified certificates that are kept, at about 400 bytes
	// each.
	maxCached     = 1 << 17
	maxChainBytes = 16 << 10
)

// Options configures a provider. All files are PEM.
type Options struct {
	// Node is the identity of the node that the provider serves, and must be
	// its certificate's common name. It is empty on a client.
	Node string
	// CertFile holds the provider's own certificate, then any intermediate CAs.
	CertFile, KeyFile string
	// CallerCAFile is required on a node, and NodeCAFile on a client.
	CallerCAFile, NodeCAFile string
	// Callers are patterns, as for path.Match, of the common names that are
	// callers. They are required when one CA issues to both sides; every other
	// name is then a node's.
	Callers []string
	// CRLFile optionally holds the revocation lists of the site's CAs.
	CRLFile string
	// RevokedFile is where the lists that Muster distributes are kept. It need
	// not exist.
	RevokedFile string
	// CacheFile optionally lets a client remember, from one process to the next,
	// which nodes' certificates it has verified. The provider is an io.Closer,
	// and writes the file when it is closed.
	CacheFile string
}

type provider struct {
	name  string
	own   *pki.Credential
	trust *pki.Trust
	peers pki.Role
	cache *cache // It is nil if there is no cache file.

	mu       sync.RWMutex
	verified map[[sha256.Size]byte]*pki.Holder // by the digest of the chain
}

var _ security.CallerVerifier = (*provider)(nil)

// New returns a provider that trusts the given authorities. It refuses to serve a node
// whose own certificate would be accepted as a caller's.
func New(opts Options) (security.Provider, error) {
	own, err := pki.LoadCredential(opts.CertFile, opts.KeyFile)
	if err != nil {
		return nil, err
	}
	p := &provider{own: own, verified: map[[sha256.Size]byte]*pki.Holder{}}
	name := own.Pair().Leaf.Subject.CommonName
	if err := pki.CheckName(name); err != nil {
		return nil, fmt.Errorf("%s: the common name: %w", opts.CertFile, err)
	}
	switch {
	case opts.Node == "" && opts.NodeCAFile == "":
		return nil, errors.New("a client needs the node CA to verify replies")
	case opts.Node == "":
		p.name, p.peers = pki.CallerPrefix+name, pki.Node
	case opts.CallerCAFile == "":
		return nil, errors.New("a node needs the caller CA to verify requests")
	case opts.Node != name:
		return nil, fmt.Errorf("%s is the certificate of %s, but this node's identity is %s",
			opts.CertFile, name, opts.Node)
	default:
		p.name, p.peers = name, pki.Caller
	}
	p.trust, err = pki.NewTrust(pki.TrustFiles{
		CallerCA: opts.CallerCAFile, NodeCA: opts.NodeCAFile, Callers: opts.Callers,
		CRL: opts.CRLFile, Revoked: opts.RevokedFile,
	})
	if err != nil {
		return nil, err
	}
	if opts.Node != "" && p.passesAsCaller() {
		return nil, fmt.Errorf("%s would pass as a caller's certificate, so a node's key could command others: "+
			"set plugin.x509.callers to names that no node has, or give callers a CA of their own", opts.CertFile)
	}
	if opts.Node == "" && opts.CacheFile != "" {
		p.cache, err = newCache(opts.CacheFile, own.Pair().Key)
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

// passesAsCaller reports whether the provider would accept its own certificate as a
// caller's.
func (p *provider) passesAsCaller() bool {
	chain, err := x509.ParseCertificates(p.own.Pair().Chain)
	if err == nil {
		_, err = p.trust.Verify(pki.Caller, chain)
	}
	return err == nil || errors.Is(err, pki.ErrRevoked)
}

// Close saves the cache. An error costs only time on the next run.
func (p *provider) Close() error {
	if p.cache == nil {
		return nil
	}
	return p.cache.save()
}

func (p *provider) Scheme() string { return "x509" }
func (p *provider) Name() string   { return p.name }

func (p *provider) Sign(_ context.Context, message []byte) (security.Signature, error) {
	pair := p.own.Pair()
	value, err := pki.Sign(pair.Key, message)
	return security.Signature{Credential: pair.Chain, Value: value}, err
}

func (p *provider) Verify(name string, message []byte, sig security.Signature) error {
	_, err := p.signer(name, message, sig, p.holder)
	return err
}

// signer returns the holder of a signature's chain, if verify accepts the chain, the chain is
// name's, and its key made the signature.
func (p *provider) signer(
	name string, message []byte, sig security.Signature, verify func(name string, chain []byte) (*pki.Holder, error),
) (_ *pki.Holder, err error) {
	if p.peers == pki.Caller {
		name, err = callerName(name)
		if err != nil {
			return nil, err
		}
	}
	holder, err := verify(name, sig.Credential)
	if err != nil {
		return nil, err
	}
	if holder.Name != name {
		return nil, fmt.Errorf("the certificate is that of %s, not of %.64q", holder.Name, name)
	}
	if err := pki.Verify(holder.Key, message, sig.Value); err != nil {
		return nil, err
	}
	return holder, nil
}

// Callers implements [security.CallerVerifier]. Without the caller CA, the verifier
// accepts only the client itself.
func (p *provider) Callers() security.Verifier {
	if cas, _ := p.trust.Authorities(pki.Caller); len(cas) == 0 {
		return selfVerifier{p.name, p.own}
	}
	return &provider{trust: p.trust, peers: pki.Caller, verified: map[[sha256.Size]byte]*pki.Holder{}}
}

// A selfVerifier accepts only the client's own signatures.
type selfVerifier struct {
	name string
	own  *pki.Credential
}

func (p selfVerifier) Verify(name string, message []byte, sig security.Signature) error {
	if name != p.name {
		return fmt.Errorf("%.64q cannot be verified here without plugin.x509.caller_ca", name)
	}
	return pki.Verify(p.own.Pair().Key.Public(), message, sig.Value)
}

// holder verifies a chain's signatures once, and its expiry and revocation each time.
func (p *provider) holder(name string, chain []byte) (*pki.Holder, error) {
	if len(chain) > maxChainBytes {
		return nil, fmt.Errorf("the certificate chain is larger than %d bytes", maxChainBytes)
	}
	digest := sha256.Sum256(chain)
	p.mu.RLock()
	holder := p.verified[digest]
	p.mu.RUnlock()
	if holder != nil && p.trust.Current(holder) {
		return holder, p.trust.Check(holder)
	}

	// A parsed key may point into its input, which is the sender's whole message.
	certs, err := x509.ParseCertificates(append([]byte(nil), chain...))
	if err != nil {
		return nil, fmt.Errorf("unreadable certificate: %w", err)
	}
	if p.cache != nil {
		if holder := p.trust.FromCache(p.cache, name, certs); holder != nil {
			return holder, nil
		}
	}
	holder, err = p.trust.Verify(p.peers, certs)
	if err != nil {
		return nil, err
	}
	if p.cache != nil {
		p.trust.AddToCache(p.cache, holder, certs)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.verified) >= maxCached {
		for evicted := range p.verified {
			delete(p.verified, evicted)
			break
		}
	}
	p.verified[digest] = holder
	return holder, nil
}

// callerName returns the NAME in "cert=NAME".
func callerName(id string) (string, error) {
	name, ok := strings.CutPrefix(id, pki.CallerPrefix)
	if !ok {
		return "", fmt.Errorf("the caller %.64q is not of the form cert=NAME", id)
	}
	return name, pki.CheckName(name)
}
