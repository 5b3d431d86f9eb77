package jobs

import (
	"runtime"
	"runtime/debug"
	"time"
)

// burstWrites is the number of writes to the jobs' log that count as a burst.
const burstWrites = 1000

// memoryLoop evicts idle jobs, and returns to the system the memory that a burst of jobs has used. An
// idle process would take many minutes over that. The loop never waits for the store. It goes by the
// history's mark, because in a cluster a burst also fills the caches of brokers that have no clients.
func (s *Service) memoryLoop() {
	// The store keeps the index of a file for two minutes after its last use, and the last sweep of
	// a burst uses it too.
	const releases = int(4 * time.Minute / cacheIdleTimeout)
	ticker := time.NewTicker(cacheIdleTimeout)
	defer ticker.Stop()
	var seen uint64
	releasesLeft := 0
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.evictIdle()
		mark := s.archived.Load()
		if mark >= seen+burstWrites {
			releasesLeft = releases
		} else if releasesLeft > 0 {
			releasesLeft--
			runtime.GC() // The store's pooled buffers outlast one collection.
			debug.FreeOSMemory()
		}
		seen = mark
	}
}
