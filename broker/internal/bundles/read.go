package bundles

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// list describes the kept bundles to any caller.
func (s *Service) list(
	ctx context.Context, from protocol.Peer, q protocol.BundleListQuery,
) (list protocol.BundleList, _ error) {
	all, err := s.stored(ctx)
	if err != nil {
		return list, err
	}
	current := currentScopes(all)
	for _, k := range all {
		listed := protocol.KeptBundle{Header: k.Header, Owned: k.Owner == from.Name, Current: current[k.Serial]}
		for _, h := range k.released {
			listed.Released = append(listed.Released, h.Scope())
		}
		list.Bundles = append(list.Bundles, listed)
	}
	if len(q.Nodes) == 0 {
		return list, nil
	}
	list.Due = map[string]uint64{}
	if q.Before > 0 {
		end, _ := search(all, q.Before)
		all = all[:end]
	}
	inUse := s.Roster.BundlesInUse()
	for _, node := range q.Nodes {
		if err := ctx.Err(); err != nil {
			return list, fmt.Errorf("matching the bundles' filters took too long: %w", err)
		}
		if serial := s.due(all, inUse, node); serial > 0 {
			list.Due[node] = serial
		}
	}
	return list, nil
}

// read returns a bundle's content, which may be confidential. It is for the caller who pushed it
// and for those who read all. A staged bundle is also for a caller who holds the bundle that it
// replaces, as one does whom a node's policy allows to get that. An approver can so read a push.
func (s *Service) read(ctx context.Context, from protocol.Peer, q protocol.BundleReadQuery) ([]byte, error) {
	key, err := s.readable(ctx, from.Name, q)
	var packed []byte
	if err == nil {
		packed, err = s.content(ctx, key)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound(fmt.Sprintf("the broker does not have %v, or no longer", q.BundleID))
	}
	return packed, err
}

// readable returns the key of the content, if the caller may read it.
func (s *Service) readable(ctx context.Context, caller string, q protocol.BundleReadQuery) (string, error) {
	all, err := s.stored(ctx)
	if err != nil {
		return "", err
	}
	forbidden := &protocol.Refusal{
		Code:    protocol.CodeForbidden,
		Message: fmt.Sprintf("only its pusher, an administrator or an auditor may read %v from the broker", q.BundleID),
	}
	k := find(all, q.Serial)
	isKept := k != nil && k.BundleID == q.BundleID
	if isKept && (k.Owner == caller || s.ReadsAll(caller)) {
		return contentKey(k.BundleID), nil
	}
	staged, err := s.findStaged(ctx, q.Header, q.BundleID)
	switch {
	case isKept && errors.Is(err, store.ErrNotFound):
		return "", forbidden
	case err != nil:
		return "", err
	case staged.Owner == caller || s.ReadsAll(caller):
		return staged.contentKey, nil
	case q.Proof == protocol.Digest{}:
		return "", forbidden
	}
	base, err := s.content(ctx, contentKey(staged.Base))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	proof := protocol.BundleProof(caller, base)
	if err != nil || subtle.ConstantTimeCompare(proof[:], q.Proof[:]) != 1 {
		return "", forbidden
	}
	return staged.contentKey, nil
}
