package registrar

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

// renew issues a node a new certificate. A valid certificate is enough proof,
// because the new one is for the same key.
func (r *Registrar) renew(
	ctx context.Context, from protocol.Peer, q protocol.Certificate,
) (protocol.Certificate, error) {
	if err := r.requireCA(); err != nil {
		return q, err
	}
	if err := r.Sync(ctx); err != nil {
		return q, err
	}
	old, err := x509.ParseCertificate(q.DER)
	if err != nil {
		return q, err
	}
	h, err := update(ctx, r.holders, holderKey(protocol.KindNode, from.Name), func(h *holder) (*holder, error) {
		if _, err := r.Access.Trust().Verify(pki.Node, []*x509.Certificate{old}); err != nil {
			return nil, err
		}
		if old.Subject.CommonName != from.Name {
			return nil, errors.New("a node can renew only its own certificate")
		}
		// A repeated or early request gets the most recently issued certificate.
		if h != nil && h.Name == from.Name && h.Key == pki.KeyDigest(old.PublicKey) {
			if latest, err := x509.ParseCertificate(h.Cert); err == nil && time.Now().Before(pki.RenewAt(latest)) {
				return h, nil
			}
		}
		cert, err := r.issue(from.Name, old.PublicKey, old.NotBefore)
		if err != nil {
			return nil, err
		}
		renewed := holderOf(protocol.KindNode, cert)
		renewed.RevokedKeys = r.revokedKeys(h)
		return renewed, nil
	})
	if err != nil {
		return q, err
	}
	return protocol.Certificate{DER: h.Cert}, nil
}
