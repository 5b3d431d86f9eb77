package jobs

import (
	"sync"
	"time"
)

// cacheIdleTimeout is how long an unused job stays in memory.
const cacheIdleTimeout = 30 * time.Second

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

// evictIdle returns how many jobs it took out of memory.
func (s *Service) evictIdle() (evicted int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, j := range s.jobs {
		if j.users == 0 && !j.draining && time.Since(j.used) > cacheIdleTimeout {
			delete(s.jobs, id)
			evicted++
		}
	}
	return evicted
}
