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

// lists is what this broker knows to be revoked. It never changes once made.
type lists struct {
	all       pki.Revocations
	callerCAs []*x509.Certificate
	// callers is the part that nodes are given.
	callers protocol.Revocations
}

// storedLists is the brokers' common copy.
type storedLists struct {
	PEM string `json:"pem"`
}

const (
	listsKey = "all"
	// maxOffered bounds the signatures that one question can have checked.
	maxOffered = 64
)

func (r *Registrar) setLists(all pki.Revocations) error {
	cas, err := r.Gate.Trust().Authorities(pki.Caller)
	if err != nil {
		return err
	}
	text := all.SignedBy(cas...).Encode()
	r.lists.Store(&lists{all, cas, protocol.Revocations{Digest: protocol.Sum(text), Lists: text}})
	return nil
}

// adopt puts news into force at this broker and tells the nodes. It needs no store.
func (r *Registrar) adopt(news pki.Revocations) error {
	r.merging.Lock()
	defer r.merging.Unlock()
	before := r.lists.Load()
	merged, grew := before.all.Merge(news)
	if !grew {
		return nil
	}
	if len(merged.Encode()) > protocol.MaxRevocations {
		return fmt.Errorf("the revocation lists would pass their limit of %d KiB; replace the CA", protocol.MaxRevocations>>10)
	}
	if err := merged.Write(access.RevokedFile(r.Config)); err != nil {
		return err
	}
	if _, err := r.Gate.Trust().Revocations(); err != nil {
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

// sync leaves the store and this broker each with all that either knew.
func (r *Registrar) sync(ctx context.Context) error {
	_, err := update(ctx, r.shared, listsKey, func(stored *storedLists) (*storedLists, error) {
		text := []byte(cmp.Or(stored, &storedLists{}).PEM)
		if bytes.Equal(text, r.lists.Load().all.Encode()) {
			return stored, nil
		}
		theirs, err := pki.ParseRevocations(text)
		if err == nil {
			err = r.adopt(theirs)
		}
		if merged, grew := theirs.Merge(r.lists.Load().all); grew {
			stored = &storedLists{string(merged.Encode())}
		}
		return stored, err
	})
	return err
}

// fromCallerCA returns those of the lists in text that the caller CA signed,
// which makes them good whoever brings them.
func (r *Registrar) fromCallerCA(text []byte) (pki.Revocations, error) {
	if bytes.Count(text, []byte("-----BEGIN ")) > maxOffered {
		return pki.Revocations{}, errors.New("too many revocation lists")
	}
	offered, err := pki.ParseRevocations(text)
	if err != nil {
		return offered, err
	}
	cas, err := r.Gate.Trust().Authorities(pki.Caller)
	return offered.SignedBy(cas...), err
}

// exchange does not wait for the store: every node asks on every connection.
func (r *Registrar) exchange(_ context.Context, _ protocol.Peer, q protocol.Revocations) (protocol.Revocations, error) {
	if len(q.Lists) > 0 {
		offered, err := r.fromCallerCA(q.Lists)
		if err == nil {
			err = r.adopt(offered)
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

func (r *Registrar) revoke(ctx context.Context, from protocol.Peer, q protocol.Revoke) (none protocol.None, err error) {
	live := r.connected()[protocol.Peer{Kind: q.Kind, Name: q.Name}]
	news, err := r.listFor(q)
	if err != nil {
		return none, err
	}
	if err := r.adopt(news); err != nil {
		return none, err
	}
	r.Log.Warn().Str("kind", string(q.Kind)).Str("name", q.Name).Str("by", from.Name).Msg("revoked a certificate")

	now := protocol.At(time.Now())
	if err = r.sync(ctx); err == nil {
		_, err = update(ctx, r.holders, holderKey(q.Kind, q.Name), func(h *holder) (*holder, error) {
			if h = cmp.Or(h, live, &holder{Kind: q.Kind, Name: q.Name}); h.Name == q.Name {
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

// listFor returns a list that revokes what q names.
func (r *Registrar) listFor(q protocol.Revoke) (pki.Revocations, error) {
	if err := pki.CheckName(q.Name); err != nil {
		return pki.Revocations{}, err
	}
	switch q.Kind {
	case protocol.KindNode:
		if err := r.needCA(); err != nil {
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
