package jobs

import (
	"strconv"
	"testing"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func TestABurstEvictsOnlySettledJobs(t *testing.T) {
	now := time.Now()
	idle := now.Add(-2 * settledIdleTimeout)
	with := func(only target) *record {
		return &record{targets: map[string]*target{"web01": &only}, until: now.Add(time.Hour), heard: protocol.At(now)}
	}
	done := target{result: protocol.OK, pieces: map[uint32]bool{0: true}}
	kept := map[string]*job{
		"recent":    {used: now.Add(time.Hour), record: with(done)},
		"in use":    {used: idle, record: with(done), users: 1},
		"draining":  {used: idle, record: with(done), draining: true},
		"uncounted": {used: idle, record: with(done), stored: 1},
		"unread":    {used: idle, record: with(done), unread: map[string]bool{"key": true}},
		"running":   {used: idle, record: with(target{sent: true})},
		"partial":   {used: idle, record: with(target{result: protocol.OK, partial: true, pieces: done.pieces})},
	}
	s := &Service{jobs: map[string]*job{}}
	for id, j := range kept {
		s.jobs[id] = j
	}
	for n := range 10 * cacheGrowth {
		j := s.cachedJob(strconv.Itoa(n))
		j.used, j.record = idle, with(done)
		if len(s.jobs) > cacheGrowth+len(kept) {
			t.Fatalf("the cache has %d jobs after %d that have ended", len(s.jobs), n+1)
		}
	}
	for id := range kept {
		if s.jobs[id] == nil {
			t.Errorf("the job that is %s was evicted", id)
		}
	}
}
