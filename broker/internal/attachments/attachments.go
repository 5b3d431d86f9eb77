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
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/broker/internal/readcache"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// Options configure a Service.
type Options struct {
	Store *store.Store
	Space *diskspace.Guard
	// MaxSize is how many bytes all attachments together may take.
	MaxSize int64
	// JobEnded reports whether a job can start on no more nodes, and runs on none. It
	// returns store.ErrNotFound for a job that has no record.
	JobEnded func(ctx context.Context, id string) (bool, error)
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	reservations *store.Bucket[reservation]
	chunks       *store.Bucket[[]byte]
	reserving    sync.Mutex
	// fetched holds chunks' data, so that a fleet's fetches of one chunk take one read of the store.
	fetched readcache.Cache
	// states holds the state of the hash at the end of the chunks that were stored last. See stateKey.
	states readcache.Cache
}

const (
	cachedChunks = 64
	// cacheLifetime bounds how long a broker serves a chunk that another broker has dropped.
	cacheLifetime = 10 * time.Second
)

// Serve declares the attachments' buckets, and registers their handlers.
func Serve(m *bus.Mux, opts Options) *Service {
	a := &Service{
		Options: opts,
		// A reservation must be written to drop its file, also on a disk that is short.
		reservations: store.Declare[reservation](opts.Store,
			store.Spec{Name: "attachments", Format: 1, Priority: diskspace.Essential}),
		chunks:  store.Declare[[]byte](opts.Store, store.Spec{Name: "chunks", Format: 1, Priority: diskspace.Files}),
		fetched: readcache.Cache{Limit: cachedChunks, Lifetime: cacheLifetime},
		states:  readcache.Cache{Limit: cachedChunks},
	}
	bus.Handle(m, protocol.KindCaller, protocol.OpAttach, 2*protocol.ChunkSize, a.attach)
	bus.HandleInOrder(m, protocol.KindCaller, protocol.OpAttachBytes, 2*protocol.ChunkSize, a.attachBytes)
	bus.HandleBulk(m, protocol.KindNode, protocol.OpFetch, bus.SmallQuestion, a.fetch)
	return a
}

func chunkKey(digest protocol.Digest, offset int64) string {
	return digest.String() + "." + strconv.FormatInt(offset/protocol.ChunkSize, 10)
}

// stateKey names a chunk under one revision of its reservation. Whoever deletes chunks also writes
// the reservation, so no state outlives its chunk.
func stateKey(digest protocol.Digest, offset int64, revision uint64) string {
	return chunkKey(digest, offset) + " " + strconv.FormatUint(revision, 10)
}

func (s *Service) attachBytes(ctx context.Context, from protocol.Peer, question []byte) (protocol.Attached, error) {
	c, err := protocol.DecodeChunk(question)
	if err != nil {
		return protocol.Attached{}, err
	}
	return s.attach(ctx, from, c)
}

func (s *Service) attach(ctx context.Context, _ protocol.Peer, c protocol.Chunk) (protocol.Attached, error) {
	if c.Size < 0 || c.Size > protocol.MaxAttachment {
		return protocol.Attached{}, errors.New("the file is larger than the limit of 2 GiB")
	}
	if c.Job != "" && !protocol.ValidID(c.Job) {
		return protocol.Attached{}, errors.New("the file's job has no valid id")
	}
	if len(c.Data) == 0 {
		if err := s.reserve(ctx, c); err != nil {
			return protocol.Attached{}, err
		}
		has, err := s.progress(ctx, c)
		has.TakesBytes = true
		return has, err
	}
	end := c.Offset + int64(len(c.Data))
	startsChunk := c.Offset >= 0 && c.Offset < c.Size && c.Offset%protocol.ChunkSize == 0
	if !startsChunk || end != min(c.Offset+protocol.ChunkSize, c.Size) {
		return protocol.Attached{}, errors.New("that is not a chunk of the file")
	}
	revision, err := s.coverChunk(ctx, c)
	if err != nil {
		return protocol.Attached{}, err
	}

	sum := sha256.New()
	if c.Offset > 0 {
		previous := c.Offset - protocol.ChunkSize
		state, err := s.states.Load(stateKey(c.Digest, previous, revision), func() ([]byte, error) {
			state, _, err := s.chunk(ctx, c.Digest, previous)
			return slices.Clone(state), err // The copy does not keep the chunk in memory.
		})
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
		return protocol.Attached{}, errors.Join(mismatch, s.purge(ctx, c.Digest.String()), s.reserve(ctx, c))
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
	if short, ok := errors.AsType[*diskspace.NoRoomError](err); ok {
		// Something else has taken the room since the upload began.
		return protocol.Attached{}, errors.Join(noRoomFor(c.Size, 0, short), s.abandon(ctx, c))
	}
	if err == nil {
		s.states.Add(stateKey(c.Digest, c.Offset, revision), state)
	}
	return protocol.Attached{Size: end}, err
}

// coverChunk makes sure that a chunk's file has a reservation, and returns its revision.
func (s *Service) coverChunk(ctx context.Context, c protocol.Chunk) (revision uint64, err error) {
	e, err := s.reservations.Get(ctx, c.Digest.String())
	if err == nil && e.Value.covers(c) {
		return e.Revision, nil
	}
	if err := s.reserve(ctx, c); err != nil {
		return 0, err
	}
	e, err = s.reservations.Get(ctx, c.Digest.String())
	return e.Revision, err
}

// purge deletes the chunks of the file with a digest.
func (s *Service) purge(ctx context.Context, digest string) error {
	defer s.fetched.Drop(func(key string) bool { return strings.HasPrefix(key, digest) })
	return s.chunks.Purge(ctx, digest)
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
	data, err := s.fetched.Load(chunkKey(q.Digest, q.Offset), func() ([]byte, error) {
		_, data, err := s.chunk(ctx, q.Digest, q.Offset)
		return data, err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, &protocol.Refusal{
			Code:    protocol.CodeNotFound,
			Message: "the broker does not have that file, or no longer",
		}
	}
	return data, err
}
