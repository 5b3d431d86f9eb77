package mcod

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"example.org/muster/internal/base/retry"
)

const (
	// largeHeap is the live heap of a broker with about 2,000 nodes.
	largeHeap = 100 << 20
	// These are the garbage that may gather before a collection, in percent of the live heap.
	usualGCPercent, largeHeapGCPercent = 100, 50
)

// limitGarbage makes a broker with a large heap collect its garbage sooner, until ctx ends. Such a
// heap is mostly connections, which stay, so Go's default would double the memory for each node. A
// small heap keeps the default, because its collections are frequent already. GOGC overrides both.
func limitGarbage(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := usualGCPercent
	for retry.Sleep(ctx, time.Second) {
		metrics.Read(live)
		wanted := usualGCPercent
		if live[0].Value.Uint64() >= largeHeap {
			wanted = largeHeapGCPercent
		}
		if wanted != current { // Setting it stops every goroutine for a moment.
			current = wanted
			debug.SetGCPercent(current)
		}
	}
}
