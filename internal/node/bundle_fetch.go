package node

import (
	"bytes"
	"context"
	"errors"

	"example.org/muster/internal/base/inflight"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// fetch gets the offer's content from the broker, and checks it against the signed digest.
func (n *Node) fetch(ctx context.Context, o *offer, installing bool) (err error) {
	query := protocol.BundleChunkQuery{BundleID: o.BundleID, Header: protocol.Sum(o.signed.Payload), Installing: installing}
	if base := n.bundles.state.Load().Current.BundleID; base.Serial != 0 {
		o.packed, err = n.fetchDelta(ctx, protocol.BundleDeltaQuery{BundleChunkQuery: query, Base: base}, o.Size)
		if err == nil {
			return nil
		}
		n.log.Debug().Err(err).Msgf("fetching the whole of %v", o.BundleID)
	}
	o.packed, err = n.fetchWhole(ctx, query, o.Size)
	return err
}

// fetchDelta makes a packed bundle from a stored one, and from the broker's word of what differs.
func (n *Node) fetchDelta(ctx context.Context, query protocol.BundleDeltaQuery, size int64) ([]byte, error) {
	// Fetching the whole bundle does the retrying.
	delta, err := inflight.Do(ctx, n.fetches.window, func(ctx context.Context) ([]byte, error) {
		return bus.AskWithin(ctx, n.link, chunkPatience, protocol.OpFetchBundleDelta, query)
	})
	if err != nil {
		return nil, err
	}
	if len(delta) == 0 {
		return nil, errors.New("the broker has no delta")
	}
	packed, err := n.bundles.store.ApplyDelta(query.Base.Serial, delta, size)
	if err != nil {
		return nil, err
	}
	return checkSigned(packed, query.Digest)
}

func (n *Node) fetchWhole(ctx context.Context, query protocol.BundleChunkQuery, size int64) ([]byte, error) {
	source := n.fetches.open(ctx, size, func(ctx context.Context, offset int64) ([]byte, error) {
		chunk := query
		chunk.Offset = offset
		return bus.AskWithin(ctx, n.link, chunkPatience, protocol.OpFetchBundle, chunk)
	})
	var chunks [][]byte
	for offset := int64(0); offset < size; offset += protocol.ChunkSize {
		// The first chunk goes alone, because fetching it can give the bundle its serial.
		chunk, err := source.at(offset, len(chunks)*maxFetches)
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
	}
	return checkSigned(bytes.Join(chunks, nil), query.Digest)
}

func checkSigned(packed []byte, signed protocol.Digest) ([]byte, error) {
	if protocol.Sum(packed) != signed {
		return nil, errors.New("the bundle from the broker is not the one that was signed")
	}
	return packed, nil
}
