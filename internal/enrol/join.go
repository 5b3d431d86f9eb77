package enrol

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

const (
	joinHeader = "# Written by mcod join."
	// joinFragment receives the settings if there is a server.cfg that mcod join did not write.
	joinFragment = "server.cfg.d/00-join.cfg"
	// pendingKeyFile holds a new key until its certificate arrives. If the broker's answer is lost,
	// the next attempt uses the same key, so the broker recognizes the node.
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

// Join gets a node's certificate and configuration for this host, and reports whether it changed
// anything. A host with a valid certificate keeps it. A host whose certificate has expired or been
// revoked gets a new key.
func Join(ctx context.Context, opts JoinOptions) (changed bool, err error) {
	if err := pki.CheckName(opts.Identity); err != nil {
		return false, fmt.Errorf("the identity: %w", err)
	}
	dir := configDir(opts.Dir)
	if dir.has(nodeCAFile) {
		cas, err := pki.ReadCertificates(dir.path(nodeCAFile))
		if err != nil {
			return false, err
		}
		if !pki.SameKey(cas[0].PublicKey, opts.Token.CA) {
			return false, fmt.Errorf("%s belongs to another fleet than the token's; "+
				"move it away, or choose another with --dir", dir)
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
			return false, fmt.Errorf("this host has joined as %s, not %s; "+
				"to start again, remove %s and the identity in its configuration",
				name, opts.Identity, dir.path("node"))
		}
		if time.Now().Before(cert.NotAfter) {
			// Only the broker knows of a revocation. If it does not answer, the node is left unchanged.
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

// Identity returns the identity of the node that is configured in dir. Without a configuration it
// returns the host's name.
func Identity(dir string) (string, error) {
	if !configDir(dir).has("server.cfg") {
		return os.Hostname()
	}
	cfg, err := config.Load(config.Options{Role: config.Node, File: configDir(dir).path("server.cfg")})
	if err != nil {
		return "", err
	}
	return config.Identity.Get(cfg), nil
}

// install writes the node's files, except its key. It keeps existing policies and settings.
func (o JoinOptions) install(answer protocol.Joined, key crypto.PublicKey) error {
	bootstrap, err := o.Token.open(answer.Bootstrap)
	if err != nil {
		return err
	}
	cert, err := x509.ParseCertificate(answer.DER)
	if err != nil || !o.Token.signed(cert) || cert.Subject.CommonName != o.Identity || !pki.SameKey(key, cert.PublicKey) {
		return errors.New("the broker's answer is not a certificate for this node's name and key")
	}
	dir := configDir(o.Dir)
	err = errors.Join(
		dir.write(nodeCAFile, []byte(bootstrap.NodeCA)),
		dir.write(callerCAFile, []byte(bootstrap.CallerCA)),
	)
	// The host may have its own default.policy and keep it disabled on purpose. Joining must not enable it.
	_, enableDefault := bootstrap.Policies[defaultPolicy]
	if dir.has("server.cfg") && dir.has("policies/"+defaultPolicy) {
		text, _ := textfile.Read(dir.path("policies/" + defaultPolicy)) // An unreadable file counts as the host's own.
		enableDefault = enableDefault && string(text) == bootstrap.Policies[defaultPolicy]
	}
	for name, text := range bootstrap.Policies {
		err = errors.Join(err, dir.writeNew("policies/"+name, []byte(text)))
	}
	err = errors.Join(err, dir.write(nodeCertFile, pki.EncodeCertificates(cert)))
	if err != nil {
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
		// Paths in a fragment are relative to server.cfg.d.
		fragment := strings.NewReplacer("= ca/", "= ../ca/", "= node/", "= ../node/").Replace(s.String())
		return dir.writeNew(joinFragment, []byte(fragment))
	}
	s.set("statedir", cmp.Or(o.StateDir, dir.stateDir("")))
	if len(bootstrap.Collectives) > 0 {
		s.set("collectives", strings.Join(bootstrap.Collectives, ","))
	}
	return dir.write("server.cfg", s.bytes())
}
