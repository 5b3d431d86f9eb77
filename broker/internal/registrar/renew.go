package registrar

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

// renew needs no proof beyond a valid certificate, since the new one is for the same key.
func (r *Registrar) renew(ctx context.Context, from protocol.Peer, q protocol.Certificate) (protocol.Certificate, error) {
	if err := r.needCA(); err != nil {
		return q, err
	}
	if err := r.sync(ctx); err != nil {
		return q, err
	}
	old, err := x509.ParseCertificate(q.DER)
	if err != nil {
		return q, err
	}
	h, err := update(ctx, r.holders, holderKey(protocol.KindNode, from.Name), func(h *holder) (*holder, error) {
		if _, err := r.Gate.Trust().Verify(pki.Node, []*x509.Certificate{old}); err != nil {
			return nil, err
		}
		if old.Subject.CommonName != from.Name {
			return nil, errors.New("a node can renew only its own certificate")
		}
		// Asking again, or too early, gets the certificate that was issued last.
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
