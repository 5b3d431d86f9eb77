package registrar

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"strings"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

// A holder is the brokers' record of the latest certificate for one name.
type holder struct {
	Kind    protocol.Kind   `json:"kind"`
	Name    string          `json:"name"`
	Key     protocol.Digest `json:"key,omitzero"`
	Begins  protocol.Millis `json:"begins,omitempty"`
	Expires protocol.Millis `json:"expires,omitempty"`
	Cert    []byte          `json:"cert,omitempty"`
	// RevokedAt is more precise than a revocation list's whole seconds. Only the
	// list decides whether the certificate is revoked.
	RevokedAt protocol.Millis `json:"revoked_at,omitempty"`
	// RevokedKeys are a node's earlier keys, oldest first.
	RevokedKeys []protocol.Digest `json:"revoked_keys,omitempty"`
}

// maxRevokedKeys limits the record of a name that is revoked repeatedly.
const maxRevokedKeys = 64

// revokedKeys returns the keys that have been revoked under h's name. h may be nil.
func (r *Registrar) revokedKeys(h *holder) []protocol.Digest {
	switch {
	case h == nil:
		return nil
	case r.revokedAt(h) == 0:
		return h.RevokedKeys
	}
	keys := append(slices.Clone(h.RevokedKeys), h.Key)
	return keys[max(0, len(keys)-maxRevokedKeys):]
}

// holderKey returns the store key for a name. It ignores the letter case of a
// node's name, so that a token cannot enrol a look-alike of an existing node.
func holderKey(kind protocol.Kind, name string) string {
	if kind == protocol.KindNode {
		name = strings.ToLower(name)
	}
	return string(kind) + "." + protocol.Token(name)
}

func holderOf(kind protocol.Kind, cert *x509.Certificate) *holder {
	return &holder{
		Kind: kind, Name: cert.Subject.CommonName, Key: pki.KeyDigest(cert.PublicKey),
		Begins: protocol.At(cert.NotBefore), Expires: protocol.At(cert.NotAfter), Cert: cert.Raw,
	}
}

// revokedAt returns when h's certificate was revoked, or zero.
func (r *Registrar) revokedAt(h *holder) protocol.Millis {
	// If the CAs are unreadable, nobody can log in to make this request.
	cas, _ := r.Access.Trust().Authorities(pki.Role(h.Kind))
	for _, ca := range cas {
		if at, ok := r.lists.Load().all.Revoked(ca, h.Name); ok && h.Begins <= protocol.At(at) {
			return protocol.At(at)
		}
	}
	return 0
}

// connected returns the certificates of this broker's connections, including
// certificates that no broker issued.
func (r *Registrar) connected() map[protocol.Peer]*holder {
	holders := map[protocol.Peer]*holder{}
	for _, grant := range r.Connections() {
		if c := grant.Holder; c != nil {
			holders[protocol.Peer{Kind: grant.Peer.Kind, Name: c.Name}] = &holder{
				Kind:    grant.Peer.Kind,
				Name:    c.Name,
				Key:     pki.KeyDigest(c.Key),
				Begins:  protocol.At(c.NotBefore),
				Expires: protocol.At(c.NotAfter),
			}
		}
	}
	return holders
}

func (r *Registrar) addCaller(
	ctx context.Context, from protocol.Peer, q protocol.Certificate,
) (none protocol.None, err error) {
	cert, err := x509.ParseCertificate(q.DER)
	if err != nil {
		return none, err
	}
	isIssuer := func(ca *x509.Certificate) bool { return cert.CheckSignatureFrom(ca) == nil }
	if !slices.ContainsFunc(r.lists.Load().callerCAs, isIssuer) {
		return none, refusal("", "the certificate is not from this broker's caller CA")
	}
	h := holderOf(protocol.KindCaller, cert)
	if err := pki.CheckName(h.Name); err != nil {
		return none, err
	}
	_, err = update(ctx, r.holders, holderKey(h.Kind, h.Name), func(*holder) (*holder, error) { return h, nil })
	if err == nil {
		r.Log.Info().
			Str("name", h.Name).
			Str("by", from.Name).
			Time("expires", cert.NotAfter).
			Msg("recorded an operator's certificate")
	}
	return none, err
}

func (r *Registrar) listHolders(ctx context.Context, _ protocol.Peer, q protocol.CertQuery) ([]protocol.Holder, error) {
	if err := r.Sync(ctx); err != nil {
		return nil, err
	}
	stored, err := r.holders.List(ctx, ">")
	if err != nil {
		return nil, err
	}
	known := r.connected()
	for _, e := range stored {
		h := &e.Value
		peer := protocol.Peer{Kind: h.Kind, Name: h.Name}
		if known[peer] == nil || known[peer].Begins <= h.Begins {
			known[peer] = h
		}
	}
	node := protocol.Peer{Kind: protocol.KindNode, Name: q.Name}
	registered, err := r.InRoster(q.Name)
	if err != nil {
		return nil, err
	}
	if known[node] == nil && registered {
		known[node] = &holder{Kind: node.Kind, Name: node.Name}
	}
	list := []protocol.Holder{}
	for _, h := range known {
		if q.Name == "" || strings.EqualFold(q.Name, h.Name) {
			list = append(list,
				protocol.Holder{Kind: h.Kind, Name: h.Name, Key: h.Key, Expires: h.Expires, Revoked: r.revokedAt(h)})
		}
	}
	slices.SortFunc(list, func(a, b protocol.Holder) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return list, nil
}
