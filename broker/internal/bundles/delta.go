package bundles

import (
	"context"

	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
)

// fetchDelta returns the delta from a node's bundle to another. Both must be for that node, because a
// delta also tells what its base holds.
func (s *Service) fetchDelta(ctx context.Context, from protocol.Peer, q protocol.BundleDeltaQuery) ([]byte, error) {
	key, err := s.locate(ctx, from.Name, q.BundleChunkQuery)
	if err != nil {
		return nil, err
	}
	all, err := s.known(ctx)
	if err != nil {
		return nil, err
	}
	base := find(all, q.Base.Serial)
	if base == nil || base.BundleID != q.Base || !s.isFor(base, from.Name) {
		return nil, nil
	}
	baseKey := contentKey(base.BundleID)
	return s.deltas.Load(baseKey+" "+key, func() ([]byte, error) { return s.makeDelta(ctx, baseKey, key) })
}

// makeDelta returns an empty delta if the whole bundle is to be sent.
func (s *Service) makeDelta(ctx context.Context, baseKey, key string) ([]byte, error) {
	packed, err := s.content(ctx, key)
	if err != nil {
		return nil, err
	}
	// The base stays out of the cache, where it would displace the bundles that nodes are fetching.
	base, err := s.contents.GetFixed(ctx, baseKey)
	if err != nil {
		return nil, err
	}
	// A malformed bundle has no delta, and the node says what is wrong with it.
	delta, _ := bundle.Delta(base.Value, packed)
	if len(delta) == 0 || len(delta) > min(protocol.ChunkSize, len(packed)) {
		return []byte{}, nil
	}
	return delta, nil
}
