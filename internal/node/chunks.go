package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/base/inflight"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// maxFetches limits the chunks that a node asks for at once, to half of the buffer that a
	// broker has for it.
	maxFetches = 16
	// fetchDelay is about how long a request may wait behind those chunks.
	fetchDelay = time.Second
	// chunkPatience is how long the node waits for one chunk.
	chunkPatience = 30 * time.Second
)

// fetchLimits are shared by all that a node fetches from the broker.
type fetchLimits struct {
	window *inflight.Window
	budget inflight.Budget
}

func newFetchLimits() fetchLimits {
	return fetchLimits{inflight.NewWindow(maxFetches, fetchDelay), inflight.NewBudget(maxFetches)}
}

// A chunkFunc asks the broker once for the chunk at an offset. It is called concurrently.
type chunkFunc func(ctx context.Context, offset int64) ([]byte, error)

// open returns the source of a file's chunks, which holds nothing once ctx has ended.
func (l fetchLimits) open(ctx context.Context, size int64, get chunkFunc) *chunkSource {
	return &chunkSource{fetchLimits: l, ctx: ctx, size: size, get: get}
}

// A chunkSource fetches the chunks of one attachment or bundle.
type chunkSource struct {
	fetchLimits
	ctx  context.Context
	size int64
	get  chunkFunc

	// queue, unless nil, gives the chunks from the offset next on.
	queue *inflight.Queue[[]byte]
	next  int64
}

// at returns the chunk at an offset, and fetches up to ahead of the following ones meanwhile.
func (s *chunkSource) at(offset int64, ahead int) ([]byte, error) {
	if s.queue == nil || offset < s.next || offset > s.next+int64(s.queue.Started())*protocol.ChunkSize {
		s.restart(offset)
	}
	for {
		chunk, err := s.queue.Next(ahead)
		s.next += protocol.ChunkSize
		if err != nil || s.next >= s.size {
			s.queue.Close()
			s.queue = nil
		}
		if s.queue == nil || s.next > offset {
			return chunk, err
		}
	}
}

func (s *chunkSource) restart(offset int64) {
	if s.queue != nil {
		s.queue.Close()
	}
	s.next = offset
	s.queue = inflight.NewQueue(s.ctx, s.window, s.budget, func() inflight.Task[[]byte] {
		if offset >= s.size {
			return nil
		}
		start := offset
		offset += protocol.ChunkSize
		return func(ctx context.Context) ([]byte, error) { return s.fetchWhole(ctx, start) }
	})
	s.queue.Short = func(chunk []byte) bool { return len(chunk) < protocol.ChunkSize }
}

func (s *chunkSource) fetchWhole(ctx context.Context, offset int64) ([]byte, error) {
	chunk, err := s.fetch(ctx, offset)
	if err != nil {
		return nil, fmt.Errorf("fetching the file from the broker: %w", err)
	}
	if int64(len(chunk)) != min(protocol.ChunkSize, s.size-offset) {
		return nil, errors.New("the broker sent a part of the file with the wrong size")
	}
	return chunk, nil
}

// fetch gets a chunk. It retries for long enough to survive a broker's restart
// or failover.
func (s *chunkSource) fetch(ctx context.Context, offset int64) ([]byte, error) {
	const retryFor = time.Minute
	for deadline := (time.Time{}); ; {
		chunk, err := s.get(ctx, offset)
		if deadline.IsZero() {
			deadline = time.Now().Add(retryFor)
		}
		refusal, refused := errors.AsType[*protocol.Refusal](err)
		lasting := errors.Is(err, bus.ErrStockServer) ||
			refused && refusal.Code != protocol.CodeBusy && refusal.Code != protocol.CodeNoStore
		if err == nil || lasting || time.Now().After(deadline) || !retry.Sleep(ctx, 250*time.Millisecond) {
			return chunk, err
		}
	}
}
