package bundles

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// Current lists the released bundles that are for a node, oldest first.
func (s *Service) Current(
	ctx context.Context, from protocol.Peer, q protocol.CurrentBundlesQuery,
) (answer protocol.CurrentBundles, _ error) {
	all, err := s.known(ctx)
	if err != nil {
		return answer, err
	}
	for _, k := range all {
		if k.Serial <= q.After {
			continue
		}
		for i, h := range k.released {
			if s.selects(h, from.Name) {
				answer.Bundles = append(answer.Bundles, k.Releases[i])
			}
		}
	}
	answer.Bundles = answer.Bundles[max(0, len(answer.Bundles)-protocol.MaxCurrentBundles):]
	return answer, nil
}

// fetch returns a chunk of a bundle to a node that the bundle is for.
func (s *Service) fetch(ctx context.Context, from protocol.Peer, q protocol.BundleChunkQuery) ([]byte, error) {
	key, err := s.locate(ctx, from.Name, q)
	var packed []byte
	if err == nil {
		packed, err = s.content(ctx, key)
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		const format = "the broker does not have %v for this node, or no longer; push it again"
		return nil, notFound(fmt.Sprintf(format, q.BundleID))
	case err != nil:
		return nil, err
	case q.Offset < 0 || q.Offset >= int64(len(packed)) || q.Offset%protocol.ChunkSize != 0:
		return nil, errors.New("no chunk starts at that offset")
	}
	return packed[q.Offset:min(q.Offset+protocol.ChunkSize, int64(len(packed)))], nil
}

// locate returns the key of the content that a node asks for. If the node is the first to install
// a staged bundle, locate claims that bundle's serial.
func (s *Service) locate(ctx context.Context, node string, q protocol.BundleChunkQuery) (string, error) {
	all, err := s.known(ctx)
	if err != nil {
		return "", err
	}
	if k := find(all, q.Serial); k != nil && k.BundleID == q.BundleID && s.isFor(k, node) {
		if q.Installing && len(k.Releases) == 0 {
			err = s.checkRivals(all, k.header, node)
		}
		return contentKey(k.BundleID), err
	}
	staged, err := s.findStaged(ctx, q.Header, q.BundleID)
	switch {
	case err != nil:
		return "", err
	case !s.selects(staged.header, node):
		return "", store.ErrNotFound
	case q.Installing:
		return contentKey(staged.BundleID), s.claim(ctx, staged, node)
	}
	return staged.contentKey, checkSerial(all, staged.BundleID)
}

// due returns the serial of the latest bundle that is for a node, and that is released or in use.
func (s *Service) due(all []*kept, inUse map[protocol.BundleID]bool, node string) uint64 {
	for _, k := range slices.Backward(all) {
		if s.isReleasedFor(k, node) || inUse[k.BundleID] && s.selects(k.header, node) {
			return k.Serial
		}
	}
	return 0
}
