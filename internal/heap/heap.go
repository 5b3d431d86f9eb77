// Package heap keeps a large process's memory close to what it uses.
//
// Go lets the heap grow to twice what is live before it collects. Nearly all of
// a broker's heap is its connections, which stay, so that would double what each
// node costs. Collecting sooner would slow the calls that cause it, so it is done
// when nothing is waiting.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"example.org/muster/internal/base/retry"
)

const (
	lookEvery = time.Second
	// leastGarbage keeps a small process from collecting more often than usual.
	leastGarbage = 8 << 20
	// While a fleet connects, what stays is allocated among what does not. Collecting
	// more often then packs it into fewer pages. Each connection has two goroutines.
	crowd, crowdPercent = 50, 25
)

// due reports whether to collect now, given the bytes allocated since the last
// look and since the last trim, and the time since that. Caches let go of
// what a burst left in them only after a while.
func due(live, lately, untrimmed uint64, since time.Duration) bool {
	return lately < live/100 && (untrimmed > max(live/16, leastGarbage) || since > time.Minute)
}

// Trim returns the whole process's spare memory to the system whenever it is
// calm, until ctx ends. It does nothing if GOGC is set.
func Trim(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var before, trimmed uint64 // The bytes allocated by the last look, and by the last trim.
	last := time.Now()
	for had, crowded := runtime.NumGoroutine(), false; retry.Sleep(ctx, lookEvery); {
		has := runtime.NumGoroutine()
		if growing := has > had+crowd; growing && !crowded {
			debug.SetGCPercent(crowdPercent)
		} else if crowded && !growing {
			debug.SetGCPercent(100)
		}
		had, crowded = has, has > had+crowd

		metrics.Read(samples)
		live, allocated := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if due(live, allocated-before, allocated-trimmed, time.Since(last)) {
			trimmed, last = allocated, time.Now()
			// A collection halves each idle goroutine's stack, into pages that it has just
			// used, and the next ping grows the stack again and strands them. A second one
			// moves the stacks to untouched pages. It also empties the pools.
			debug.FreeOSMemory()
			debug.FreeOSMemory()
		}
		before = allocated
	}
}
