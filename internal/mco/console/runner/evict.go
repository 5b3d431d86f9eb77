package runner

import (
	"maps"
	"slices"
	"time"
)

// These limit the jobs that stay in memory, besides those that this process is running.
const (
	mostJobs    = 32
	mostTargets = 50000
	idleTime    = 10 * time.Minute
)

func (r *Runner) evictPeriodically() {
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return
		case now := <-ticker.C:
			r.mu.Lock()
			r.evict(now)
			r.mu.Unlock()
		}
	}
}

// evict drops the least recently used jobs that are past the limits, and the idle ones that can
// be read again. The caller holds r.mu.
func (r *Runner) evict(now time.Time) {
	newestFirst := slices.SortedFunc(maps.Values(r.jobs), func(a, b *Job) int { return b.used.Compare(a.used) })
	jobs, targets := 0, 0
	for _, j := range newestFirst {
		if j.Phase() == Sending {
			continue
		}
		jobs, targets = jobs+1, targets+len(j.names)
		isIdle := j.isRecorded && now.Sub(j.used) > idleTime
		if isIdle || jobs > 1 && (jobs > mostJobs || targets > mostTargets) {
			j.close()
			delete(r.jobs, j.id)
		}
	}
}
