package enrol

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

// Holders lists the certificates that the broker knows, and those that this machine issued while no
// broker was reachable. If name is not empty, only holders with that name, in any letter case, are
// listed.
func (a *Admin) Holders(ctx context.Context, name string) ([]protocol.Holder, error) {
	holders, err := ask(ctx, a, protocol.OpCertList, protocol.CertQuery{Name: name})
	if err != nil || !a.cfg.IsSet(config.X509CallerCAKey) {
		return holders, err
	}
	ca, err := openCallerCA(a.cfg)
	if err != nil {
		return nil, err
	}
	issued, err := ca.holders()
	for _, h := range issued {
		i := slices.IndexFunc(holders, func(known protocol.Holder) bool {
			return known.Kind == h.Kind && known.Name == h.Name
		})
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

// Issue certifies an operator's key, and writes their configuration into dir.
func (a *Admin) Issue(
	ctx context.Context,
	name string,
	key crypto.PublicKey,
	lifetime time.Duration,
	dir string,
) (*x509.Certificate, error) {
	store := func(ca *callerCA, cert *x509.Certificate) error { return ca.writeOperatorFiles(dir, cert) }
	return a.issue(ctx, name, key, lifetime, store)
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
	// If the broker refuses an unexpired certificate, it may be revoked, and its key must not be certified again.
	_, err = ask(ctx, a, protocol.OpRevocations, protocol.Revocations{})
	if errors.Is(err, nats.ErrAuthorization) && time.Now().Before(chain[0].NotAfter) {
		return nil, fmt.Errorf(
			"%w\nIf this certificate was revoked, make a new key with `mco cert request` and `mco cert issue`",
			err,
		)
	}
	store := func(_ *callerCA, cert *x509.Certificate) error {
		chain[0] = cert
		return atomicfile.Write(file, pki.EncodeCertificates(chain...), 0o644)
	}
	return a.issue(ctx, chain[0].Subject.CommonName, chain[0].PublicKey, lifetime, store)
}

// issue certifies a key, passes the certificate to store, and tells the broker. It works without a
// broker, so that an administrator whose own certificate has expired can renew it.
func (a *Admin) issue(
	ctx context.Context,
	name string,
	key crypto.PublicKey,
	lifetime time.Duration,
	store func(*callerCA, *x509.Certificate) error,
) (*x509.Certificate, error) {
	ca, err := openCallerCA(a.cfg)
	if err != nil {
		return nil, err
	}
	brokerErr := a.fetchRevocations(ctx, ca)
	cert, err := ca.issue(name, key, lifetime)
	if err != nil {
		return nil, err
	}
	if err := store(ca, cert); err != nil {
		return nil, err
	}
	if brokerErr == nil {
		_, brokerErr = change(ctx, a, protocol.OpCertAdd, protocol.Certificate{DER: cert.Raw})
	}
	if brokerErr != nil {
		a.user.Warn("the certificate is good, but the broker's list of them lacks it: " + brokerErr.Error())
	}
	return cert, nil
}
