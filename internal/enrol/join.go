package enrol

import (
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	joinHeader = "# Written by mcod join."
	// joinFragment takes the settings where server.cfg is someone else's.
	joinFragment = "server.cfg.d/00-join.cfg"
	// pendingKeyFile keeps a new key until it has its certificate, so that a
	// join whose answer was lost can ask again as the same node.
	pendingKeyFile = nodeKeyFile + ".new"
)

// JoinOptions configures Join.
type JoinOptions struct {
	Token    Token
	Dir      string
	Identity string
	// StateDir is optional.
	StateDir string
	// Wait is how long to keep trying while no broker is ready.
	Wait time.Duration
}

// Join gets this host a node's certificate and configuration, and reports
// whether it changed anything. A host that has a good certificate keeps it; one
// whose certificate has expired or been revoked gets a new key.
func Join(ctx context.Context, opts JoinOptions) (changed bool, err error) {
	if err := pki.CheckName(opts.Identity); err != nil {
		return false, fmt.Errorf("the identity: %w", err)
	}
	dir := folder(opts.Dir)
	if dir.has(nodeCAFile) {
		cas, err := pki.ReadCertificates(dir.path(nodeCAFile))
		if err != nil {
			return false, err
		}
		if !pki.SameKey(cas[0].PublicKey, opts.Token.CA) {
			return false, fmt.Errorf("%s belongs to another fleet than the token's; move it away, or choose another with --dir", dir)
		}
	}
	if err := dir.make(); err != nil {
		return false, err
	}
	if err := os.MkdirAll(dir.path("node"), 0o700); err != nil {
		return false, err
	}
	lock := flock.New(dir.path("node/join.lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return false, err
	}
	defer lock.Close()

	if own, err := pki.LoadCredential(dir.path(nodeCertFile), dir.path(nodeKeyFile)); err == nil {
		cert := own.Pair().Leaf
		if name := cert.Subject.CommonName; name != opts.Identity {
			return false, fmt.Errorf("this host has joined as %s, not %s; to start again, remove %s and the identity in its configuration", name, opts.Identity, dir.path("node"))
		}
		if time.Now().Before(cert.NotAfter) {
			// Only the broker knows of a revocation. If it will not say, the node stays as it is.
			quick := opts
			quick.Wait = 0
			answer, err := quick.ask(ctx, cert.PublicKey)
			switch {
			case refused(err, protocol.CodeRevokedKey):
			case dir.has("server.cfg"):
				return false, nil
			case err != nil:
				return false, err
			default:
				return true, opts.install(answer, cert.PublicKey)
			}
		}
	}

	key, err := dir.key(pendingKeyFile)
	if err != nil {
		return false, err
	}
	answer, err := opts.ask(ctx, key.Public())
	if refused(err, protocol.CodeRevokedKey) {
		err = errors.Join(fmt.Errorf("%w; run this again for a new key", err), os.Remove(dir.path(pendingKeyFile)))
	}
	if err != nil {
		return false, err
	}
	if err := opts.install(answer, key.Public()); err != nil {
		return false, err
	}
	if err := pki.WriteKey(dir.path(nodeKeyFile), key); err != nil {
		return false, err
	}
	return true, os.Remove(dir.path(pendingKeyFile))
}

// Identity returns the identity that a node configured in dir has, which with no
// configuration is the host's name.
func Identity(dir string) (string, error) {
	if !folder(dir).has("server.cfg") {
		return os.Hostname()
	}
	cfg, err := config.Load(config.Options{Role: config.Node, File: folder(dir).path("server.cfg")})
	if err != nil {
		return "", err
	}
	return config.Identity.Get(cfg), nil
}

func refused(err error, code protocol.Code) bool {
	refusal, ok := errors.AsType[*protocol.Refusal](err)
	return ok && refusal.Code == code
}

// ask tries until it has an answer that waiting would not change.
func (o JoinOptions) ask(ctx context.Context, key crypto.PublicKey) (protocol.Joined, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return protocol.Joined{}, err
	}
	deadline := time.Now().Add(o.Wait)
	backoff := retry.NewBackoff(500*time.Millisecond, 1500*time.Millisecond)
	for {
		answer, err := o.askOnce(ctx, protocol.Join{Secret: o.Token.Secret, Identity: o.Identity, Key: der})
		_, final := errors.AsType[*protocol.Refusal](err)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		switch {
		case errors.Is(err, nats.ErrAuthorization):
			return answer, fmt.Errorf("the token is unknown there, or this address has tried too many: %w", err)
		case err == nil, untrusted, time.Now().After(deadline), final && !refused(err, protocol.CodeBusy) && !refused(err, protocol.CodeNoStore):
			return answer, err
		}
		if !backoff.Wait(ctx) {
			return answer, err
		}
	}
}

func (o JoinOptions) askOnce(ctx context.Context, question protocol.Join) (protocol.Joined, error) {
	dial := bus.Options{Timeout: 10 * time.Second, Randomize: true}
	dial.Claim.Peer = protocol.Peer{Kind: protocol.KindJoiner, Name: protocol.NewID()}
	for _, address := range o.Token.Brokers {
		dial.Endpoints = append(dial.Endpoints, bus.Endpoint{Address: address, User: "join", Password: o.Token.Secret, TLS: o.Token.tls(address)})
	}
	link, err := bus.Dial(ctx, dial)
	if err != nil {
		return protocol.Joined{}, err
	}
	defer link.Close()
	return bus.Ask(ctx, link, protocol.OpJoin, question)
}

// tls trusts a broker whose certificate is for address and from the pinned CA.
func (t Token) tls(address string) *tls.Config {
	host, _, _ := net.SplitHostPort(address) // It has passed BrokerAddress.
	return &tls.Config{
		ServerName: host, MinVersion: tls.VersionTLS12,
		InsecureSkipVerify: true, // There is the CA's key to check with, but not yet its certificate.
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf := state.PeerCertificates[0]
			err := errors.New("it is not from the CA that the token names")
			if t.signed(leaf) {
				itself := x509.NewCertPool()
				itself.AddCert(leaf)
				_, err = leaf.Verify(x509.VerifyOptions{Roots: itself, DNSName: host})
			}
			if err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		},
	}
}

func (t Token) signed(cert *x509.Certificate) bool {
	return (&x509.Certificate{PublicKey: t.CA}).CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// install writes all but the key. Policies and settings that exist are kept.
func (o JoinOptions) install(answer protocol.Joined, key crypto.PublicKey) error {
	bundle, err := o.Token.open(answer.Bundle)
	if err != nil {
		return err
	}
	cert, err := x509.ParseCertificate(answer.DER)
	if err != nil || !o.Token.signed(cert) || cert.Subject.CommonName != o.Identity || !pki.SameKey(key, cert.PublicKey) {
		return errors.New("the broker's answer is not a certificate for this node's name and key")
	}
	dir := folder(o.Dir)
	err = errors.Join(dir.write(nodeCAFile, []byte(bundle.NodeCA)), dir.write(callerCAFile, []byte(bundle.CallerCA)))
	// A default policy of the host's own may be one that its settings leave out of force.
	_, enableDefault := bundle.Policies[defaultPolicy]
	if dir.has("server.cfg") && dir.has("policies/"+defaultPolicy) {
		text, _ := textfile.Read(dir.path("policies/" + defaultPolicy)) // An unreadable one is not the token's.
		enableDefault = enableDefault && string(text) == bundle.Policies[defaultPolicy]
	}
	for name, text := range bundle.Policies {
		err = errors.Join(err, dir.writeNew("policies/"+name, []byte(text)))
	}
	if err = errors.Join(err, dir.write(nodeCertFile, pki.EncodeCertificates(cert))); err != nil {
		return err
	}
	awaitValidity(cert)

	s := newSettings(joinHeader)
	s.set("identity", o.Identity)
	s.connect(o.Token.Brokers, nodeCertFile, nodeKeyFile)
	s.set("plugin.x509.renew", "true")
	if enableDefault {
		s.set("plugin.actionpolicy.enable_default", "true")
	}
	if dir.has("server.cfg") {
		if dir.startsWith("server.cfg", joinHeader) {
			return nil
		}
		if o.StateDir != "" {
			s.set("statedir", o.StateDir)
		}
		// A fragment's paths start one directory down.
		return dir.writeNew(joinFragment, []byte(strings.NewReplacer("= ca/", "= ../ca/", "= node/", "= ../node/").Replace(s.String())))
	}
	s.set("statedir", cmp.Or(o.StateDir, dir.stateDir("")))
	if len(bundle.Collectives) > 0 {
		s.set("collectives", strings.Join(bundle.Collectives, ","))
	}
	return dir.write("server.cfg", s.bytes())
}
