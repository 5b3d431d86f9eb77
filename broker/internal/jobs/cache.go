package jobs

import (
	"sync"
	"time"
)

// idleFor is how long a job that is not in use stays in memory.
const idleFor = 30 * time.Second

// A job is an id that is in use here. It may turn out to have no record.
type job struct {
	id string

	// Under Service.mu.
	users    int
	used     time.Time
	exists   bool
	held     []heldFrame
	draining bool

	mu     sync.Mutex // Held across the store's operations.
	record *record
	cursor uint64
	stored int64 // The bytes of frames that this broker has stored.
}

// entry returns the job with an id, which is added if need be. The caller holds s.mu.
func (s *Service) entry(id string) *job {
	j := s.jobs[id]
	if j == nil {
		j = &job{id: id}
		s.jobs[id] = j
	}
	j.used = time.Now()
	return j
}

// hold returns a job, locked and kept in memory until release.
func (s *Service) hold(id string) (j *job, release func()) {
	s.mu.Lock()
	j = s.entry(id)
	j.users++
	s.mu.Unlock()
	j.mu.Lock()
	return j, func() {
		exists := j.record != nil
		j.mu.Unlock()
		s.mu.Lock()
		defer s.mu.Unlock()
		j.users--
		if j.exists = j.exists || exists; !j.exists && j.users == 0 && !j.draining {
			delete(s.jobs, id)
		}
	}
}

func (s *Service) forgetIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, j := range s.jobs {
		if j.users == 0 && !j.draining && time.Since(j.used) > idleFor {
			delete(s.jobs, id)
		}
	}
}
