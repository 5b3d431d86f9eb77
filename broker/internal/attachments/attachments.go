// Package attachments holds the files that calls name by their digest, so that
// one upload serves any number of nodes.
//
// Each chunk is stored once, behind the state of the hash up to its end. So
// any broker can take the next chunk, uploads of one file may run side by side,
// and the last chunk is stored only if the whole matches the digest.
package attachments

import (
	"context"
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// spare is added to the time asked for: it covers the upload itself.
	spare   = time.Hour
	maxKeep = 366 * 24 * time.Hour
)

// A claim reserves room for an attachment.
type claim struct {
	Size  int64           `json:"size"`
	Until protocol.Millis `json:"until"`
}

// A Service is safe for concurrent use.
type Service struct {
	claims   *store.Bucket[claim]
	chunks   *store.Bucket[[]byte]
	maxSize  int64
	claiming sync.Mutex
}

// Serve declares the attachments' buckets, and adds their questions to a mux.
// Together they may have maxSize bytes.
func Serve(m *bus.Mux, s *store.Store, maxSize int64) *Service {
	a := &Service{
		claims:  store.Declare[claim](s, store.Spec{Name: "attachments", Format: 1}),
		chunks:  store.Declare[[]byte](s, store.Spec{Name: "chunks", Format: 1}),
		maxSize: maxSize,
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
		if err := s.claim(ctx, c); err != nil {
			return protocol.Attached{}, err
		}
		return s.progress(ctx, c)
	}
	end := c.Offset + int64(len(c.Data))
	if c.Offset < 0 || c.Offset >= c.Size || c.Offset%protocol.ChunkSize != 0 || end != min(c.Offset+protocol.ChunkSize, c.Size) {
		return protocol.Attached{}, errors.New("that is not a chunk of the file")
	}
	if e, err := s.claims.Get(ctx, c.Digest.String()); err != nil || e.Value.Size != c.Size {
		if err := s.claim(ctx, c); err != nil {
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
		return protocol.Attached{}, errors.Join(errors.New("the file does not match its digest; it may have changed during the upload"), s.chunks.Purge(ctx, c.Digest.String()))
	}
	state, err := sum.(encoding.BinaryMarshaler).MarshalBinary() //nolint:forcetypeassert // Likewise.
	if err != nil {
		return protocol.Attached{}, err
	}
	_, err = s.chunks.Create(ctx, chunkKey(c.Digest, c.Offset), append(append([]byte{byte(len(state))}, state...), c.Data...))
	if errors.Is(err, store.ErrConflict) {
		return s.progress(ctx, c)
	}
	return protocol.Attached{Size: end}, err
}

// progress says how much of an attachment is there, from its start.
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

// claim reserves room for an attachment, or keeps it for longer.
func (s *Service) claim(ctx context.Context, c protocol.Chunk) error {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	all, err := s.claims.List(ctx, "*")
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
		return fmt.Errorf("with this file the broker would hold %d bytes, and broker.attachments.max_size is %d; files go an hour after their calls end", size, s.maxSize)
	}
	keep := time.Duration(min(max(c.Keep, 0), maxKeep.Milliseconds())) * time.Millisecond
	return s.claims.Modify(ctx, key, func(cl *claim, _ bool) error {
		cl.Size, cl.Until = c.Size, max(cl.Until, protocol.At(time.Now().Add(keep+spare)))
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
		return nil, &protocol.Refusal{Code: protocol.CodeNotFound, Message: "the broker does not have that file, or no longer"}
	}
	return data, err
}

// Sweep drops the attachments that are not needed after now.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	all, err := s.claims.List(ctx, "*")
	if err != nil {
		return err
	}
	for key, e := range all {
		if now.Before(e.Value.Until.Time()) {
			continue
		}
		// The claim goes last, so that no chunk is ever left without one.
		if err := s.chunks.Purge(ctx, key); err != nil {
			return err
		}
		if err := s.claims.DeleteAt(ctx, key, e.Revision); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}
