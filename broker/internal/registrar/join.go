package registrar

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

func (r *Registrar) join(ctx context.Context, _ protocol.Peer, q protocol.Join) (protocol.Joined, error) {
	if err := r.requireCA(); err != nil {
		return protocol.Joined{}, err
	}
	key, err := x509.ParsePKIXPublicKey(q.Key)
	if err == nil {
		err = errors.Join(pki.CheckKey(key), pki.CheckName(q.Identity))
	}
	if err != nil {
		return protocol.Joined{}, err
	}
	t, err := r.findToken(ctx, q.Secret)
	if err != nil {
		return protocol.Joined{}, err
	}
	if !r.joins.Allow() {
		return protocol.Joined{}, refusal(protocol.CodeBusy, "too many nodes are joining at once")
	}
	cert, err := r.enrol(ctx, t, q, key)
	if err != nil {
		r.Log.Warn().Err(err).Str("node", q.Identity).Str("token", string(t.ID)).Msg("refused a join")
		return protocol.Joined{}, err
	}
	return protocol.Joined{Certificate: protocol.Certificate{DER: cert}, Bootstrap: t.Bootstrap}, nil
}

func (r *Registrar) enrol(ctx context.Context, t *token, q protocol.Join, key crypto.PublicKey) ([]byte, error) {
	// Joins run one at a time, so that their updates of a token do not keep
	// conflicting.
	r.joining.Lock()
	defer r.joining.Unlock()
	if err := r.Sync(ctx); err != nil {
		return nil, err
	}
	storeKey := holderKey(protocol.KindNode, q.Identity)
	old, revision, err := load(ctx, r.holders, storeKey)
	if err != nil {
		return nil, err
	}
	digest, revokedKeys := pki.KeyDigest(key), r.revokedKeys(old)
	if slices.Contains(revokedKeys, digest) {
		return nil, refusal(protocol.CodeRevokedKey, "the key of %s has been revoked", q.Identity)
	}
	if err := r.checkTokenValid(t); err != nil {
		return nil, err
	}
	// A host that retries after a lost answer gets the same certificate, even if the
	// first attempt used up the token.
	if old != nil && old.Key == digest && old.Name == q.Identity &&
		old.Cert != nil && time.Now().Before(old.Expires.Time()) {
		return old.Cert, nil
	}
	if err := t.checkUsableBy(q.Identity); err != nil {
		return nil, err
	}
	if err := r.checkNameAvailable(t, q.Identity, old); err != nil {
		return nil, err
	}
	cert, err := r.issue(q.Identity, key, r.lists.Load().all.Earliest(r.ca.Cert, q.Identity))
	if err != nil {
		return nil, err
	}

	// The token's use is counted first. A crash can then waste a use, but never
	// issues a certificate without counting one.
	if _, err := r.updateToken(ctx, q.Secret, func(t *token) error {
		err := t.checkUsableBy(q.Identity)
		t.Used++
		return err
	}); err != nil {
		return nil, err
	}
	enrolled := holderOf(protocol.KindNode, cert)
	enrolled.RevokedKeys = revokedKeys
	if _, err := r.holders.Update(ctx, storeKey, *enrolled, revision); errors.Is(err, store.ErrConflict) {
		_, err := r.updateToken(ctx, q.Secret, func(t *token) error { t.Used--; return nil })
		return nil, errors.Join(refusal(protocol.CodeBusy, "%s is joining at another broker", q.Identity), err)
	} else if err != nil {
		return nil, err
	}
	r.Log.Info().
		Str("node", q.Identity).
		Str("token", string(t.ID)).
		Time("expires", cert.NotAfter).
		Msg("enrolled a node")
	return cert.Raw, nil
}

func (t *token) checkUsableBy(identity string) error {
	switch {
	case t.Used >= t.Uses:
		return fmt.Errorf("the token is used up: it was good for %d", t.Uses)
	case len(t.Identities) > 0 && !pki.MatchAny(t.Identities, identity):
		return fmt.Errorf("the token is only for %s, not %s", strings.Join(t.Identities, ", "), identity)
	}
	return nil
}

// checkNameAvailable refuses an identity that a node may still be using. It also
// refuses one that was revoked after t was created, because whoever stole a node's
// key may have its token too.
func (r *Registrar) checkNameAvailable(t *token, identity string, old *holder) error {
	name := identity
	if old != nil {
		name = old.Name
	}
	at, everRevoked := r.lists.Load().all.Revoked(r.ca.Cert, name)
	if old != nil && old.RevokedAt > protocol.At(at) {
		at = old.RevokedAt.Time()
	}
	if everRevoked && !t.Created.Time().After(at) {
		return fmt.Errorf("%s was revoked after this token was made; it needs a new token", name)
	}
	taken := old != nil && r.revokedAt(old) == 0 && time.Now().Before(old.Expires.Time())
	if old == nil && !everRevoked {
		var err error
		if taken, err = r.InRoster(identity); err != nil {
			return err
		}
	}
	if taken {
		return fmt.Errorf("%s is already enrolled, with another key; "+
			"if that host is gone, an administrator frees the name with `mco cert revoke %[1]s`", name)
	}
	return nil
}

func (r *Registrar) issue(identity string, key crypto.PublicKey, earliest time.Time) (*x509.Certificate, error) {
	return r.ca.Issue(
		pki.Request{
			Role:     pki.Node,
			Name:     identity,
			Key:      key,
			Lifetime: config.BrokerNodeCertLifetime.Get(r.Config),
			Earliest: earliest,
		},
	)
}
