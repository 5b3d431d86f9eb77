package enrol

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/caller"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

// An Admin does an administrator's work. It connects when it first needs to.
type Admin struct {
	cfg  *config.Config
	user trust.Options

	conn    *caller.Caller
	connErr error
}

// NewAdmin returns an Admin, to be closed. user.Warn must be set.
func NewAdmin(cfg *config.Config, user trust.Options) *Admin { return &Admin{cfg: cfg, user: user} }

// Close disconnects.
func (a *Admin) Close() {
	if a.conn != nil {
		a.conn.Close()
	}
}

func ask[Q, A any](ctx context.Context, a *Admin, op protocol.Op[Q, A], question Q) (answer A, err error) {
	if a.conn == nil && a.connErr == nil {
		a.conn, a.connErr = caller.Connect(ctx, a.cfg, a.user)
	}
	if a.connErr != nil {
		return answer, a.connErr
	}
	return caller.Ask(ctx, a.conn, op, question)
}

// TokenOptions describes a join token. Lifetime and Uses are required.
type TokenOptions struct {
	Lifetime   time.Duration
	Uses       int
	Identities []string
	// Brokers, Collectives and PolicyDir are what new nodes start with. Each
	// defaults to the administrator's own.
	Brokers, Collectives []string
	PolicyDir            string
}

// CreateToken returns a new token's text, and what the broker knows of it.
func (a *Admin) CreateToken(ctx context.Context, opts TokenOptions) (text string, made protocol.JoinToken, err error) {
	b, err := bundleOf(a.cfg)
	if err != nil {
		return "", made, err
	}
	own, err := pki.ReadCertificates(config.X509Cert.Get(a.cfg))
	if err != nil {
		return "", made, err
	}
	if opts.PolicyDir != "" {
		b.Policies, err = readPolicies(opts.PolicyDir, "")
	} else {
		b.Policies, err = readPolicies(filepath.Join(a.cfg.Dir(), "policies"), own[0].Subject.CommonName)
	}
	if err != nil {
		return "", made, err
	}
	if len(opts.Collectives) > 0 {
		b.Collectives = opts.Collectives
	}
	if len(opts.Brokers) == 0 {
		opts.Brokers = brokersOf(a.cfg)
	}
	token, bundle, err := newToken(b, opts.Brokers)
	if err != nil {
		return "", made, err
	}
	if text, err = token.Encode(); err != nil {
		return "", made, err
	}
	made, err = ask(ctx, a, protocol.OpTokenCreate, protocol.NewToken{
		Secret: protocol.Sum([]byte(token.Secret)), Lifetime: opts.Lifetime.Milliseconds(), Uses: opts.Uses, Identities: opts.Identities, Bundle: bundle,
	})
	return text, made, err
}

// Tokens lists the join tokens, oldest first.
func (a *Admin) Tokens(ctx context.Context) ([]protocol.JoinToken, error) {
	return ask(ctx, a, protocol.OpTokenList, protocol.None{})
}

// DeleteToken withdraws a token, given its id or its text, and returns the id.
func (a *Admin) DeleteToken(ctx context.Context, which string) (protocol.TokenID, error) {
	id := protocol.TokenID(strings.ToLower(which))
	if token, err := ParseToken(which); err == nil {
		id = protocol.TokenIDOf(protocol.Sum([]byte(token.Secret)))
	}
	_, err := ask(ctx, a, protocol.OpTokenDelete, id)
	return id, err
}

// Holders lists the certificates that the broker knows of, and those that were
// issued here without it. A name, in any letter case, narrows the list.
func (a *Admin) Holders(ctx context.Context, name string) ([]protocol.Holder, error) {
	holders, err := ask(ctx, a, protocol.OpCertList, protocol.CertQuery{Name: name})
	if err != nil || !a.cfg.IsSet(config.X509CallerCAKey) {
		return holders, err
	}
	o, err := openOffice(a.cfg)
	if err != nil {
		return nil, err
	}
	issued, err := o.holders()
	for _, h := range issued {
		i := slices.IndexFunc(holders, func(known protocol.Holder) bool { return known.Kind == h.Kind && known.Name == h.Name })
		if i >= 0 && holders[i].Expires == 0 {
			holders[i].Key, holders[i].Expires = h.Key, h.Expires
		} else if i < 0 && (name == "" || strings.EqualFold(name, h.Name)) {
			holders = append(holders, h)
		}
	}
	slices.SortFunc(holders, func(a, b protocol.Holder) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return holders, err
}

// Revoke revokes every certificate of a node or a caller, and returns whose they
// were. Without a kind the name must be that of exactly one holder, or "cert=NAME".
func (a *Admin) Revoke(ctx context.Context, kind protocol.Kind, name string) (who protocol.Peer, err error) {
	who = protocol.Peer{Kind: kind, Name: name}
	if bare, ok := strings.CutPrefix(name, pki.CallerPrefix); ok && kind != protocol.KindNode {
		who = protocol.Peer{Kind: protocol.KindCaller, Name: bare}
	}
	if err := pki.CheckName(who.Name); err != nil {
		return who, err
	}
	if who.Kind == "" {
		if who, err = a.identify(ctx, name); err != nil {
			return who, err
		}
	} else {
		a.warnIfUnknown(ctx, who)
	}
	question := protocol.Revoke{Kind: who.Kind, Name: who.Name}
	if who.Kind == protocol.KindNode {
		_, err = ask(ctx, a, protocol.OpCertRevoke, question)
		return who, err
	}
	o, err := openOffice(a.cfg)
	if err == nil {
		err = a.catchUp(ctx, o)
	}
	if err == nil {
		question.Lists, err = o.revoke(who.Name)
	}
	if err != nil {
		return who, err
	}
	_, err = ask(ctx, a, protocol.OpCertRevoke, question)
	return who, errors.Join(err, o.learn(question.Lists))
}

// warnIfUnknown keeps a misspelt name from passing for the revocation that was meant.
func (a *Admin) warnIfUnknown(ctx context.Context, who protocol.Peer) {
	holders, err := a.Holders(ctx, who.Name)
	holders = slices.DeleteFunc(holders, func(h protocol.Holder) bool { return h.Kind != who.Kind })
	if err != nil || slices.ContainsFunc(holders, func(h protocol.Holder) bool { return h.Name == who.Name }) {
		return // Revoking needs no list, and goes ahead without one.
	}
	warning := fmt.Sprintf("no certificate of the %s %s is known, so this may cut off nobody", who.Kind, who.Name)
	if len(holders) > 0 {
		warning += fmt.Sprintf("; letter case counts, and %q is not revoked by it", holders[0].Name)
	}
	a.user.Warn(warning)
}

func (a *Admin) identify(ctx context.Context, name string) (protocol.Peer, error) {
	holders, err := a.Holders(ctx, name)
	if exact := slices.DeleteFunc(slices.Clone(holders), func(h protocol.Holder) bool { return h.Name != name }); len(exact) > 0 {
		holders = exact
	}
	switch {
	case err != nil:
		return protocol.Peer{}, fmt.Errorf("finding out who %s is: %w", name, err)
	case len(holders) == 1 && !strings.EqualFold(holders[0].Name, name), len(holders) == 1 && holders[0].Kind != protocol.KindNode && holders[0].Kind != protocol.KindCaller:
		// The caller CA must never sign away a name of the broker's choosing.
		return protocol.Peer{}, fmt.Errorf("the broker was asked about %s, and answered about someone else", name)
	case len(holders) == 1:
		return protocol.Peer{Kind: holders[0].Kind, Name: holders[0].Name}, pki.CheckName(holders[0].Name)
	case len(holders) > 1:
		return protocol.Peer{}, fmt.Errorf("%s names more than one holder; write cert=%[1]s for the caller, or --node %[1]s", name)
	}
	all, _ := a.Holders(ctx, "") // Only for a hint.
	names := make([]string, len(all))
	for i, h := range all {
		names[i] = h.Name
	}
	return protocol.Peer{}, fmt.Errorf("no certificate of %s is known%s\nTo revoke the name all the same, write cert=%[1]s or --node %[1]s", name, suggest.Hint(name, names))
}

func (a *Admin) catchUp(ctx context.Context, o *office) error {
	theirs, err := ask(ctx, a, protocol.OpRevocations, protocol.Revocations{})
	if err != nil {
		return err
	}
	return o.learn(theirs.Lists)
}

// Issue certifies an operator's key, and writes their configuration into dir.
func (a *Admin) Issue(ctx context.Context, name string, key crypto.PublicKey, lifetime time.Duration, dir string) (*x509.Certificate, error) {
	return a.issue(ctx, name, key, lifetime, func(o *office, cert *x509.Certificate) error { return o.deliver(dir, cert) })
}

// Renew replaces the administrator's own certificate.
func (a *Admin) Renew(ctx context.Context, lifetime time.Duration) (*x509.Certificate, error) {
	file := config.X509Cert.Get(a.cfg)
	if err := trust.Require(a.cfg, config.X509Cert); err != nil {
		return nil, err
	}
	if file == config.X509Key.Get(a.cfg) {
		return nil, fmt.Errorf("%s holds the key too; give each a file of its own", file)
	}
	chain, err := pki.ReadCertificates(file)
	if err != nil {
		return nil, err
	}
	// A certificate that is refused before its time may have been revoked, and its key must not return.
	if _, err := ask(ctx, a, protocol.OpRevocations, protocol.Revocations{}); errors.Is(err, nats.ErrAuthorization) && time.Now().Before(chain[0].NotAfter) {
		return nil, fmt.Errorf("%w\nIf this certificate was revoked, make a new key with `mco cert request` and `mco cert issue`", err)
	}
	return a.issue(ctx, chain[0].Subject.CommonName, chain[0].PublicKey, lifetime, func(_ *office, cert *x509.Certificate) error {
		chain[0] = cert
		return atomicfile.Write(file, pki.EncodeCertificates(chain...), 0o644)
	})
}

// issue does without the broker if it must, so that an administrator whose own
// certificate has expired is not locked out.
func (a *Admin) issue(ctx context.Context, name string, key crypto.PublicKey, lifetime time.Duration, store func(*office, *x509.Certificate) error) (*x509.Certificate, error) {
	o, err := openOffice(a.cfg)
	if err != nil {
		return nil, err
	}
	untold := a.catchUp(ctx, o)
	cert, err := o.issue(name, key, lifetime)
	if err != nil {
		return nil, err
	}
	if err := store(o, cert); err != nil {
		return nil, err
	}
	if untold == nil {
		_, untold = ask(ctx, a, protocol.OpCertAdd, protocol.Certificate{DER: cert.Raw})
	}
	if untold != nil {
		a.user.Warn("the certificate is good, but the broker's list of them lacks it: " + untold.Error())
	}
	return cert, nil
}
