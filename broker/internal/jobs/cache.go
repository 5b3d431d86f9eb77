package jobs

import (
	"sync"
	"time"
)

const (
	// cacheIdleTimeout is how long an unused job stays in memory.
	cacheIdleTimeout = 30 * time.Second
	// Each time that the cache has grown by cacheGrowth jobs, those that are settled and have been
	// unused for settledIdleTimeout leave it.
	cacheGrowth        = 1024
	settledIdleTimeout = 2 * time.Second
)

// A job is the in-memory state for a job id that is in use at this broker. The
// store may have no record for that id.
type job struct {
	id string

	// Service.mu protects these fields.
	users    int
	used     time.Time
	exists   bool
	buffered []bufferedFrame
	draining bool

	mu     sync.Mutex // Held across the store's operations.
	record *record
	cursor uint64
	unread map[string]bool // The keys of the notes that this broker has written, and not yet read back.
	stored int64           // The bytes of frames that this broker has stored, and no note has counted.
}

// cachedJob returns the job with an id, and adds it to the cache if it is missing.
// The caller holds s.mu.
func (s *Service) cachedJob(id string) *job {
	j := s.jobs[id]
	if j == nil {
		if len(s.jobs) >= s.lastCached+cacheGrowth {
			s.evict(time.Now())
		}
		j = &job{id: id}
		s.jobs[id] = j
	}
	j.used = time.Now()
	return j
}

// lockJob locks a job and keeps it in the cache until release is called.
func (s *Service) lockJob(id string) (j *job, release func()) {
	s.mu.Lock()
	j = s.cachedJob(id)
	j.users++
	s.mu.Unlock()
	j.mu.Lock()
	return j, func() {
		exists := j.record != nil
		j.mu.Unlock()
		s.mu.Lock()
		defer s.mu.Unlock()
		j.users--
		j.exists = j.exists || exists
		if !j.exists && j.users == 0 && !j.draining {
			delete(s.jobs, id)
		}
	}
}

func (s *Service) evictIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evict(time.Now())
}

// evict takes unused jobs out of memory. The caller holds s.mu.
func (s *Service) evict(now time.Time) {
	isCrowded := len(s.jobs) >= cacheGrowth
	for id, j := range s.jobs {
		if j.users > 0 || j.draining {
			continue
		}
		idle := now.Sub(j.used)
		if idle > cacheIdleTimeout || isCrowded && idle > settledIdleTimeout && j.isSettled(now) {
			delete(s.jobs, id)
		}
	}
	s.lastCached = len(s.jobs)
}

// isSettled reports whether a job has ended, and the store has all that this broker knows of it. The
// caller holds Service.mu, and the job has no users, so nobody holds its own lock.
func (j *job) isSettled(now time.Time) bool {
	if j.record == nil {
		return true
	}
	isArriving := func(t *target) bool { return len(t.pieces) > 0 && (!t.answered() || t.partial) }
	return len(j.unread) == 0 && j.stored == 0 && j.record.ended(now) && !j.record.anyTarget(isArriving)
}
