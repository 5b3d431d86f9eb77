package registrar

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/broker/internal/access"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

// lists is an immutable snapshot of the revocation lists that this broker knows.
type lists struct {
	all       pki.Revocations
	callerCAs []*x509.Certificate
	// callers holds the lists signed by the caller CA, which are sent to nodes.
	callers protocol.Revocations
}

// storedLists is the copy of the revocation lists that the brokers share in the
// store.
type storedLists struct {
	PEM string `json:"pem"`
}

const (
	listsKey = "all"
	// maxOffered limits the number of signatures that one request can make the
	// broker verify.
	maxOffered = 64
)

func (r *Registrar) setLists(all pki.Revocations) error {
	cas, err := r.Access.Trust().Authorities(pki.Caller)
	if err != nil {
		return err
	}
	text := all.SignedBy(cas...).Encode()
	r.lists.Store(&lists{all, cas, protocol.Revocations{Digest: protocol.Sum(text), Lists: text}})
	return nil
}

// mergeRevocations applies incoming revocations at this broker and notifies the
// nodes. It works without the store.
func (r *Registrar) mergeRevocations(incoming pki.Revocations) error {
	r.merging.Lock()
	defer r.merging.Unlock()
	before := r.lists.Load()
	merged, grew := before.all.Merge(incoming)
	if !grew {
		return nil
	}
	if len(merged.Encode()) > protocol.MaxRevocations {
		return fmt.Errorf("the revocation lists would pass their limit of %d KiB; replace the CA",
			protocol.MaxRevocations>>10)
	}
	if err := merged.Write(access.RevokedFile(r.Config)); err != nil {
		return err
	}
	if _, err := r.Access.Trust().Revocations(); err != nil {
		return err
	}
	if err := r.setLists(merged); err != nil {
		return err
	}
	if digest := r.lists.Load().callers.Digest; digest != before.callers.Digest {
		r.Notify(protocol.Notice{Revocations: digest})
	}
	return nil
}

// Sync merges the revocation lists of the store and of this broker, in both
// directions.
func (r *Registrar) Sync(ctx context.Context) error {
	_, err := update(ctx, r.sharedLists, listsKey, func(stored *storedLists) (*storedLists, error) {
		text := []byte(cmp.Or(stored, &storedLists{}).PEM)
		if bytes.Equal(text, r.lists.Load().all.Encode()) {
			return stored, nil
		}
		theirs, err := pki.ParseRevocations(text)
		if err == nil {
			err = r.mergeRevocations(theirs)
		}
		if merged, grew := theirs.Merge(r.lists.Load().all); grew {
			stored = &storedLists{string(merged.Encode())}
		}
		return stored, err
	})
	return err
}

// fromCallerCA returns the lists in text that the caller CA signed. The signature
// makes them trustworthy, whoever sent them.
func (r *Registrar) fromCallerCA(text []byte) (pki.Revocations, error) {
	if bytes.Count(text, []byte("-----BEGIN ")) > maxOffered {
		return pki.Revocations{}, errors.New("too many revocation lists")
	}
	offered, err := pki.ParseRevocations(text)
	if err != nil {
		return offered, err
	}
	cas, err := r.Access.Trust().Authorities(pki.Caller)
	return offered.SignedBy(cas...), err
}

// exchangeRevocations merges a peer's revocation lists and returns the broker's. It
// does not wait for the store, because every node calls it each time it connects.
func (r *Registrar) exchangeRevocations(
	_ context.Context, _ protocol.Peer, q protocol.Revocations,
) (protocol.Revocations, error) {
	if len(q.Lists) > 0 {
		offered, err := r.fromCallerCA(q.Lists)
		if err == nil {
			err = r.mergeRevocations(offered)
		}
		if err != nil {
			return protocol.Revocations{}, err
		}
	}
	answer := r.lists.Load().callers
	if answer.Digest == q.Digest {
		answer.Lists = nil
	}
	return answer, nil
}

// RevocationsDigest returns the digest of the callers' revocation lists, which nodes keep too.
func (r *Registrar) RevocationsDigest() protocol.Digest { return r.lists.Load().callers.Digest }

func (r *Registrar) revoke(ctx context.Context, from protocol.Peer, q protocol.Revoke) (none protocol.None, err error) {
	connected := r.connected()[protocol.Peer{Kind: q.Kind, Name: q.Name}]
	incoming, err := r.revocationListFor(q)
	if err != nil {
		return none, err
	}
	if err := r.mergeRevocations(incoming); err != nil {
		return none, err
	}
	r.Log.Warn().Str("kind", string(q.Kind)).Str("name", q.Name).Str("by", from.Name).Msg("revoked a certificate")

	now := protocol.At(time.Now())
	err = r.Sync(ctx)
	if err == nil {
		_, err = update(ctx, r.holders, holderKey(q.Kind, q.Name), func(h *holder) (*holder, error) {
			h = cmp.Or(h, connected, &holder{Kind: q.Kind, Name: q.Name})
			if h.Name == q.Name {
				h.RevokedAt = now
			}
			return h, nil
		})
	}
	if err != nil {
		return none, fmt.Errorf("%s is revoked at this broker, which will tell the others when it can: %w", q.Name, err)
	}
	return none, nil
}

// revocationListFor returns a list that revokes what q names.
func (r *Registrar) revocationListFor(q protocol.Revoke) (pki.Revocations, error) {
	if err := pki.CheckName(q.Name); err != nil {
		return pki.Revocations{}, err
	}
	switch q.Kind {
	case protocol.KindNode:
		if err := r.requireCA(); err != nil {
			return pki.Revocations{}, err
		}
		return r.ca.Revoke(r.lists.Load().all, q.Name)
	case protocol.KindCaller:
		offered, err := r.fromCallerCA(q.Lists)
		if err == nil && !slices.ContainsFunc(r.lists.Load().callerCAs, func(ca *x509.Certificate) bool {
			_, named := offered.Revoked(ca, q.Name)
			return named
		}) {
			err = fmt.Errorf("no list signed by this broker's caller CA revokes %s", q.Name)
		}
		return offered, err
	}
	return pki.Revocations{}, fmt.Errorf("a %.20q has no certificate", q.Kind)
}
