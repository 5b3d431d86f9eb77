// Package attachments stores the files that calls refer to by digest, so that one
// upload serves any number of nodes.
//
// Each chunk is stored once, prefixed with the state of the hash at the chunk's
// end. So any broker can accept the next chunk, uploads of one file can run
// concurrently, and the last chunk is stored only if the whole file matches the
// digest.
package attachments

import (
	"context"
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// uploadAllowance is added to the requested retention time, to cover the upload
	// itself.
	uploadAllowance = time.Hour
	maxKeep         = 366 * 24 * time.Hour
)

// A reservation holds space for an attachment until a given time.
type reservation struct {
	Size  int64           `json:"size"`
	Until protocol.Millis `json:"until"`
}

// A Service is safe for concurrent use.
type Service struct {
	reservations *store.Bucket[reservation]
	chunks       *store.Bucket[[]byte]
	maxSize      int64
	reserving    sync.Mutex
}

// Serve declares the attachments' buckets, and registers their handlers. All
// attachments together may take maxSize bytes.
func Serve(m *bus.Mux, s *store.Store, maxSize int64) *Service {
	a := &Service{
		reservations: store.Declare[reservation](s, store.Spec{Name: "attachments", Format: 1}),
		chunks:       store.Declare[[]byte](s, store.Spec{Name: "chunks", Format: 1}),
		maxSize:      maxSize,
	}
	bus.Handle(m, protocol.KindCaller, protocol.OpAttach, 2*protocol.ChunkSize, a.attach)
	bus.Handle(m, protocol.KindNode, protocol.OpFetch, bus.SmallQuestion, a.fetch)
	return a
}

func chunkKey(digest protocol.Digest, offset int64) string {
	return digest.String() + "." + strconv.FormatInt(offset/protocol.ChunkSize, 10)
}

func (s *Service) attach(ctx context.Context, _ protocol.Peer, c protocol.Chunk) (protocol.Attached, error) {
	if c.Size < 0 || c.Size > protocol.MaxAttachment {
		return protocol.Attached{}, errors.New("the file is larger than the limit of 2 GiB")
	}
	if len(c.Data) == 0 {
		if err := s.reserve(ctx, c); err != nil {
			return protocol.Attached{}, err
		}
		return s.progress(ctx, c)
	}
	end := c.Offset + int64(len(c.Data))
	startsChunk := c.Offset >= 0 && c.Offset < c.Size && c.Offset%protocol.ChunkSize == 0
	if !startsChunk || end != min(c.Offset+protocol.ChunkSize, c.Size) {
		return protocol.Attached{}, errors.New("that is not a chunk of the file")
	}
	if e, err := s.reservations.Get(ctx, c.Digest.String()); err != nil || e.Value.Size != c.Size {
		if err := s.reserve(ctx, c); err != nil {
			return protocol.Attached{}, err
		}
	}

	sum := sha256.New()
	if c.Offset > 0 {
		state, _, err := s.chunk(ctx, c.Digest, c.Offset-protocol.ChunkSize)
		if errors.Is(err, store.ErrNotFound) {
			return s.progress(ctx, c)
		}
		if err == nil {
			err = sum.(encoding.BinaryUnmarshaler).UnmarshalBinary(state) //nolint:forcetypeassert // crypto/sha256 documents it.
		}
		if err != nil {
			return protocol.Attached{}, err
		}
	}
	sum.Write(c.Data)
	if end == c.Size && protocol.Digest(sum.Sum(nil)) != c.Digest {
		mismatch := errors.New("the file does not match its digest; it may have changed during the upload")
		return protocol.Attached{}, errors.Join(mismatch, s.chunks.Purge(ctx, c.Digest.String()))
	}
	state, err := sum.(encoding.BinaryMarshaler).MarshalBinary() //nolint:forcetypeassert // Likewise.
	if err != nil {
		return protocol.Attached{}, err
	}
	value := slices.Concat([]byte{byte(len(state))}, state, c.Data)
	_, err = s.chunks.Create(ctx, chunkKey(c.Digest, c.Offset), value)
	if errors.Is(err, store.ErrConflict) {
		return s.progress(ctx, c)
	}
	return protocol.Attached{Size: end}, err
}

// progress returns how many bytes of an attachment are stored, counting from its
// start.
func (s *Service) progress(ctx context.Context, c protocol.Chunk) (has protocol.Attached, err error) {
	keys, err := s.chunks.Keys(ctx, c.Digest.String()+".*")
	stored := make(map[string]bool, len(keys))
	for _, key := range keys {
		stored[key] = true
	}
	for has.Size < c.Size && stored[chunkKey(c.Digest, has.Size)] {
		has.Size = min(has.Size+protocol.ChunkSize, c.Size)
	}
	return has, err
}

// reserve reserves space for an attachment, or extends its reservation.
func (s *Service) reserve(ctx context.Context, c protocol.Chunk) error {
	s.reserving.Lock()
	defer s.reserving.Unlock()
	all, err := s.reservations.List(ctx, "*")
	if err != nil {
		return err
	}
	key, size := c.Digest.String(), c.Size
	for other, e := range all {
		if other != key {
			size += e.Value.Size
		}
	}
	if old, ok := all[key]; ok && old.Value.Size != c.Size {
		return errors.New("the broker has a file with that digest and another size")
	} else if !ok && size > s.maxSize {
		return fmt.Errorf("with this file the broker would hold %d bytes, and broker.attachments.max_size is %d; "+
			"files go an hour after their calls end", size, s.maxSize)
	}
	keep := time.Duration(min(max(c.Keep, 0), maxKeep.Milliseconds())) * time.Millisecond
	return s.reservations.Modify(ctx, key, func(r *reservation, _ bool) error {
		r.Size, r.Until = c.Size, max(r.Until, protocol.At(time.Now().Add(keep+uploadAllowance)))
		return nil
	})
}

func (s *Service) chunk(ctx context.Context, digest protocol.Digest, offset int64) (state, data []byte, err error) {
	e, err := s.chunks.GetFixed(ctx, chunkKey(digest, offset))
	if err != nil {
		return nil, nil, err
	}
	if len(e.Value) == 0 || len(e.Value) <= int(e.Value[0]) {
		return nil, nil, errors.New("a stored chunk is damaged")
	}
	cut := 1 + int(e.Value[0])
	return e.Value[1:cut], e.Value[cut:], nil
}

func (s *Service) fetch(ctx context.Context, _ protocol.Peer, q protocol.ChunkQuery) ([]byte, error) {
	if q.Offset < 0 || q.Offset%protocol.ChunkSize != 0 {
		return nil, errors.New("no chunk starts at that offset")
	}
	_, data, err := s.chunk(ctx, q.Digest, q.Offset)
	if errors.Is(err, store.ErrNotFound) {
		return nil, &protocol.Refusal{
			Code:    protocol.CodeNotFound,
			Message: "the broker does not have that file, or no longer",
		}
	}
	return data, err
}

// Sweep deletes the attachments whose reservations have expired by now.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	s.reserving.Lock()
	defer s.reserving.Unlock()
	all, err := s.reservations.List(ctx, "*")
	if err != nil {
		return err
	}
	for key, e := range all {
		if now.Before(e.Value.Until.Time()) {
			continue
		}
		// The reservation is deleted last, so that a crash leaves no chunk without
		// one.
		if err := s.chunks.Purge(ctx, key); err != nil {
			return err
		}
		if err := s.reservations.DeleteAt(ctx, key, e.Revision); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}
