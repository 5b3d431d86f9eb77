package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// maxFetches limits the chunks that a node asks for at once, so that they fit in the
// buffer that a broker has for it, and requests do not wait long behind them.
const maxFetches = 2

// chunkPatience is how long the node waits for one chunk.
const chunkPatience = 30 * time.Second

func (n *Node) attachment(ctx context.Context, name protocol.Attachment) *agents.Attachment {
	source := chunkSource{ctx: ctx, slots: n.fetchSlots, size: name.Size, get: func(offset int64) ([]byte, error) {
		query := protocol.ChunkQuery{Digest: name.Digest, Offset: offset}
		return bus.AskWithin(ctx, n.link, chunkPatience, protocol.OpFetch, query)
	}}
	return &agents.Attachment{
		Size: name.Size, SHA256: name.Digest.String(),
		Reader:     &download{chunkSource: source, digest: name.Digest, sum: sha256.New()},
		Unverified: &partReader{chunkSource: source},
	}
}

// A chunkSource fetches the chunks of one attachment or bundle.
type chunkSource struct {
	ctx   context.Context
	slots chan struct{}
	size  int64
	// get asks the broker once for the chunk at an offset.
	get func(offset int64) ([]byte, error)
}

// A partReader reads any part of an attachment. It keeps the last chunk, so small parts
// that are read in order share one fetch.
type partReader struct {
	chunkSource
	offset int64
	chunk  []byte
}

func (r *partReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		if offset < 0 || offset >= r.size {
			return n, io.EOF
		}
		start := offset - offset%protocol.ChunkSize
		if r.chunk == nil || r.offset != start {
			r.offset = start
			r.chunk, err = r.chunkAt(start)
			if err != nil {
				return n, err
			}
		}
		copied := copy(p[n:], r.chunk[offset-start:])
		n += copied
		offset += int64(copied)
	}
	return n, nil
}

// A download reads an attachment from the broker, one chunk at a time. It returns the
// last chunk only if the whole file has the digest that the caller signed.
type download struct {
	chunkSource
	digest  protocol.Digest
	sum     hash.Hash
	fetched int64
	chunk   []byte
	err     error
}

func (d *download) Read(p []byte) (int, error) {
	for len(d.chunk) == 0 {
		if d.err != nil {
			return 0, d.err
		}
		d.chunk, d.err = d.next()
	}
	n := copy(p, d.chunk)
	d.chunk = d.chunk[n:]
	return n, nil
}

func (d *download) next() (chunk []byte, err error) {
	if d.fetched < d.size {
		chunk, err = d.chunkAt(d.fetched)
		if err != nil {
			return nil, err
		}
		d.sum.Write(chunk)
		d.fetched += int64(len(chunk))
	}
	switch {
	case d.fetched < d.size:
		return chunk, nil
	case protocol.Digest(d.sum.Sum(nil)) != d.digest:
		return nil, errors.New("the file from the broker is not the one that the caller signed")
	}
	return chunk, io.EOF
}

func (d chunkSource) chunkAt(offset int64) ([]byte, error) {
	chunk, err := d.fetch(offset)
	if err != nil {
		return nil, fmt.Errorf("fetching the file from the broker: %w", err)
	}
	if int64(len(chunk)) != min(protocol.ChunkSize, d.size-offset) {
		return nil, errors.New("the broker sent a part of the file with the wrong size")
	}
	return chunk, nil
}

// fetch gets a chunk. It retries for long enough to survive a broker's restart
// or failover.
func (d chunkSource) fetch(offset int64) ([]byte, error) {
	const retryFor = time.Minute
	for deadline := (time.Time{}); ; {
		chunk, err := d.ask(offset)
		if deadline.IsZero() {
			deadline = time.Now().Add(retryFor)
		}
		refusal, refused := errors.AsType[*protocol.Refusal](err)
		lasting := errors.Is(err, bus.ErrStockServer) ||
			refused && refusal.Code != protocol.CodeBusy && refusal.Code != protocol.CodeNoStore
		if err == nil || lasting || time.Now().After(deadline) || !retry.Sleep(d.ctx, 250*time.Millisecond) {
			return chunk, err
		}
	}
}

func (d chunkSource) ask(offset int64) ([]byte, error) {
	select {
	case d.slots <- struct{}{}:
		defer func() { <-d.slots }()
	case <-d.ctx.Done():
		return nil, d.ctx.Err()
	}
	return d.get(offset)
}
