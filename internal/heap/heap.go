// Package heap keeps a large process's memory close to what it uses.
//
// Go lets the heap grow to twice what is live before it collects. Nearly all of
// a broker's heap is its connections, which stay, so that would double what
// each node costs.
package heap

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is the growth that is always allowed, so that a small process
	// collects no more often than usual.
	headroom     = 32 << 20
	leastPercent = 20
	lookEvery    = time.Second
)

// percent returns the GOGC for a process with that many live bytes.
func percent(live uint64) int { return int(min(max(100*headroom/max(live, 1), leastPercent), 100)) }

// Trim tunes the whole process's collector until ctx ends, and returns memory to
// the system after a burst. It does nothing if GOGC is set.
func Trim(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	var before, trimmed uint64 // The bytes allocated by the last look, and by the last trim.
	for set := 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(samples)
		live, allocated := samples[0].Value.Uint64()+samples[1].Value.Uint64(), samples[2].Value.Uint64()
		if want := percent(live); want != set {
			set = want
			debug.SetGCPercent(set)
		}
		if calm := allocated-before < live/100; calm && allocated-trimmed > max(live, headroom) {
			trimmed = allocated
			debug.FreeOSMemory()
		}
		before = allocated
	}
}
