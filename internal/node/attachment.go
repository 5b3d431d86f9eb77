package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func (n *Node) attachment(ctx context.Context, name protocol.Attachment) *agents.Attachment {
	get := func(ctx context.Context, offset int64) ([]byte, error) {
		query := protocol.ChunkQuery{Digest: name.Digest, Offset: offset}
		return bus.AskWithin(ctx, n.link, chunkPatience, protocol.OpFetch, query)
	}
	return &agents.Attachment{
		Size: name.Size, SHA256: name.Digest.String(),
		Reader:     &download{chunks: n.fetches.open(ctx, name.Size, get), digest: name.Digest, sum: sha256.New()},
		Unverified: &partReader{chunks: n.fetches.open(ctx, name.Size, get)},
	}
}

// A partReader reads any part of an attachment. It keeps the last chunk, so small parts
// that are read in order share one fetch.
type partReader struct {
	chunks *chunkSource
	offset int64
	chunk  []byte
	// run counts the chunks that have been read in sequence. The reader fetches that many ahead,
	// so a node that needs a few files of a tree fetches at most twice their chunks.
	run int
}

func (r *partReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		if offset < 0 || offset >= r.chunks.size {
			return n, io.EOF
		}
		start := offset - offset%protocol.ChunkSize
		if r.chunk == nil || r.offset != start {
			if r.chunk != nil && start == r.offset+protocol.ChunkSize {
				r.run++
			} else {
				r.run = 0
			}
			r.offset = start
			r.chunk, err = r.chunks.at(start, r.run)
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

// A download reads an attachment from the broker. It returns the last chunk
// only if the whole file has the digest that the caller signed.
type download struct {
	chunks  *chunkSource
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

// CheckedSHA256 tells package filetree that it need not hash the bytes again.
func (d *download) CheckedSHA256() string { return d.digest.String() }

// WriteTo writes whole chunks, which saves a copy and most of the system calls.
func (d *download) WriteTo(w io.Writer) (written int64, err error) {
	for {
		n, err := w.Write(d.chunk)
		d.chunk = d.chunk[n:]
		written += int64(n)
		if err != nil || d.err == io.EOF { //nolint:errorlint // A lost connection's error can wrap io.EOF.
			return written, err
		}
		if d.err != nil {
			return written, d.err
		}
		d.chunk, d.err = d.next()
	}
}

func (d *download) next() (chunk []byte, err error) {
	if d.fetched < d.chunks.size {
		chunk, err = d.chunks.at(d.fetched, maxFetches)
		if err != nil {
			return nil, err
		}
		d.sum.Write(chunk)
		d.fetched += int64(len(chunk))
	}
	switch {
	case d.fetched < d.chunks.size:
		return chunk, nil
	case protocol.Digest(d.sum.Sum(nil)) != d.digest:
		return nil, errors.New("the file from the broker is not the one that the caller signed")
	}
	return chunk, io.EOF
}
