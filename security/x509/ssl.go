package x509

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

// SSLOptions holds the settings of MCollective's ssl provider. A public key file
// may be a bare key or a certificate, whose issuer and dates are not looked at.
type SSLOptions struct {
	// Node is the identity of the node that the provider serves. It is empty on
	// a client.
	Node string
	// ServerPrivateFile and ClientDir are for nodes. The caller cert=NAME is
	// whoever holds the key of NAME.pem in ClientDir.
	ServerPrivateFile, ClientDir string
	// ServerPublicFile, ClientPublicFile and ClientPrivateFile are for clients.
	// The caller's name is that of ClientPublicFile, without ".pem".
	ServerPublicFile, ClientPublicFile, ClientPrivateFile string
}

type sslProvider struct {
	name      string
	clientDir string
	key       *textfile.Watched[crypto.Signer]
	peerKey   func(name string) (crypto.PublicKey, error)
}

var _ security.CallerVerifier = (*sslProvider)(nil)

// NewSSL returns a provider under which all nodes share one key, so that any of
// them can forge another's reply.
func NewSSL(opts SSLOptions) (security.Provider, error) {
	keyFile := opts.ServerPrivateFile
	if opts.Node == "" {
		keyFile = opts.ClientPrivateFile
	}
	p := &sslProvider{name: opts.Node, clientDir: opts.ClientDir}
	p.key = textfile.Watch(func() (crypto.Signer, error) { return pki.ReadKey(keyFile) }, keyFile)
	key, err := p.key.Get()
	if err != nil {
		return nil, err
	}
	if opts.Node != "" {
		if opts.ClientDir == "" {
			return nil, errors.New("a node needs a folder of clients' public keys")
		}
		p.peerKey = p.callerKey
		return p, nil
	}

	name := strings.TrimSuffix(filepath.Base(opts.ClientPublicFile), ".pem")
	public, err := pki.ReadPublicKey(opts.ClientPublicFile)
	if err != nil {
		return nil, err
	}
	if err := pki.CheckName(name); err != nil {
		return nil, fmt.Errorf("%s: the file's name is the caller's: %w", opts.ClientPublicFile, err)
	}
	if !pki.SameKey(key.Public(), public) {
		return nil, fmt.Errorf("%s is not the private key of %s", keyFile, opts.ClientPublicFile)
	}
	server := textfile.Watch(func() (crypto.PublicKey, error) { return pki.ReadPublicKey(opts.ServerPublicFile) },
		opts.ServerPublicFile)
	if _, err := server.Get(); err != nil {
		return nil, err
	}
	p.name = pki.CallerPrefix + name
	p.peerKey = func(identity string) (crypto.PublicKey, error) {
		if err := pki.CheckName(identity); err != nil {
			return nil, err
		}
		return server.Get()
	}
	return p, nil
}

// callerKey returns a caller's public key. It refuses the key that all nodes share,
// which MCollective sites put among the clients' keys so that registration messages
// verify.
func (p *sslProvider) callerKey(id string) (crypto.PublicKey, error) {
	own, err := p.key.Get()
	if err != nil {
		return nil, err
	}
	key, err := clientKey(p.clientDir, id)
	if err != nil {
		return nil, err
	}
	if pki.SameKey(own.Public(), key) {
		return nil, fmt.Errorf("the key of %s is the one that every node has, so it may not call", id)
	}
	return key, trustedfile.Check(filepath.Join(p.clientDir, strings.TrimPrefix(id, pki.CallerPrefix)+".pem"))
}

func clientKey(dir, id string) (crypto.PublicKey, error) {
	name, err := callerName(id)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, name+".pem")
	key, err := pki.ReadPublicKey(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a permitted client: there is no %s", id, file)
	}
	return key, err
}

func (p *sslProvider) Scheme() string { return "ssl" }
func (p *sslProvider) Name() string   { return p.name }

func (p *sslProvider) Sign(_ context.Context, message []byte) (security.Signature, error) {
	key, err := p.key.Get()
	if err != nil {
		return security.Signature{}, err
	}
	value, err := pki.Sign(key, withSignerName(p.name, message))
	return security.Signature{Value: value}, err
}

func (p *sslProvider) Verify(name string, message []byte, sig security.Signature) error {
	key, err := p.peerKey(name)
	if err != nil {
		return err
	}
	return pki.Verify(key, withSignerName(name, message), sig.Value)
}

// Callers implements [security.CallerVerifier]. The verifier accepts the client
// itself, and the callers in ClientDir if that is set.
func (p *sslProvider) Callers() security.Verifier {
	return &sslProvider{peerKey: func(id string) (crypto.PublicKey, error) {
		if key, err := p.key.Get(); err == nil && id == p.name {
			return key.Public(), nil
		}
		if p.clientDir == "" {
			return nil, fmt.Errorf("%.64q cannot be verified here without plugin.ssl_client_cert_dir", id)
		}
		return clientKey(p.clientDir, id)
	}}
}

// withSignerName binds a message to its signer's name, which a bare key does not carry.
func withSignerName(name string, message []byte) []byte {
	return append([]byte("muster ssl v1\x00"+name+"\x00"), message...)
}
