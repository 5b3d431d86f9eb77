package node

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func TestASmallFileDoesNotWidenTheWindowOfANarrowLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bytesPerSecond, roundTrip = 128 << 10, 50 * time.Millisecond
		limits := newFetchLimits()
		var inTransit atomic.Int32
		for _, size := range []int64{100, 5*protocol.ChunkSize + 100, 5 * protocol.ChunkSize} {
			source := limits.open(t.Context(), size, func(_ context.Context, offset int64) ([]byte, error) {
				if count := inTransit.Add(1); count > 1 {
					t.Errorf("%d chunks of the file of %d bytes are in transit", count, size)
				}
				defer inTransit.Add(-1)
				length := min(protocol.ChunkSize, size-offset)
				time.Sleep(roundTrip + time.Duration(length)*time.Second/bytesPerSecond)
				return make([]byte, length), nil
			})
			for offset := int64(0); offset < size; offset += protocol.ChunkSize {
				if _, err := source.at(offset, maxFetches); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}

func TestAFetchedFileLeavesNoContextBehind(t *testing.T) {
	var used context.Context
	source := newFetchLimits().open(t.Context(), 1, func(ctx context.Context, _ int64) ([]byte, error) {
		used = ctx
		return []byte{0}, nil
	})
	if _, err := source.at(0, maxFetches); err != nil || used.Err() == nil {
		t.Errorf("got %v, and the context's error is %v", err, used.Err())
	}
}
