// Package heap keeps a large process's memory close to what it uses.
//
// Go lets the heap grow to twice what is live before it collects. Nearly all of
// a broker's heap is its connections, which stay, so that would double what each
// node costs. Collecting sooner would slow the calls that cause it, so most of it
// is done when nothing is waiting.
package heap

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"example.org/muster/internal/pause"
)

const (
	// headroom is the growth that is always allowed, so that a small process
	// collects no more often than usual.
	headroom     = 32 << 20
	leastPercent = 50
	lookEvery    = time.Second
)

// percent returns the GOGC for a process with that many live bytes.
func percent(live uint64) int { return int(min(max(100*headroom/max(live, 1), leastPercent), 100)) }

// due reports whether to collect now, given the bytes allocated since the last
// look and since the last trim.
func due(live, lately, untrimmed uint64) bool {
	return lately < live/100 && untrimmed > max(live/16, headroom/4)
}

// Trim tunes the whole process's collector until ctx ends, and returns memory to
// the system whenever it is calm. It does nothing if GOGC is set.
func Trim(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var before, trimmed uint64 // The bytes allocated by the last look, and by the last trim.
	for set := 100; pause.For(ctx, lookEvery); {
		metrics.Read(samples)
		live, allocated := samples[0].Value.Uint64()+samples[1].Value.Uint64(), samples[2].Value.Uint64()
		if want := percent(live); want != set {
			set = want
			debug.SetGCPercent(set)
		}
		if due(live, allocated-before, allocated-trimmed) {
			trimmed = allocated
			debug.FreeOSMemory()
		}
		before = allocated
	}
}
