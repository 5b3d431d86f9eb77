package jobs

import (
	"context"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func (s *Service) announce(what string, r *record) { s.announceSummary(what, r.summary(time.Now())) }

func (s *Service) announceSummary(what string, summary protocol.JobSummary) {
	s.Announce(protocol.Event{Time: protocol.At(time.Now()), Type: what, Job: &summary})
}

// applyNote adds a stored note to a job's record. The first note at whose time the job is finished
// ends it, and the broker that wrote that note announces the end. The log alone decides which note
// that is, so brokers that write at once announce it once.
func (s *Service) applyNote(j *job, key string, n *note) {
	r := j.record
	mayEnd := j.unread[key] && !r.finishedInLog()
	delete(j.unread, key)
	r.apply(n)
	r.hasNotes = true
	if mayEnd && r.cancelledBy == "" && r.finishedInLog() {
		s.announce("finished", r)
	}
}

// finishedInLog reports whether the job was finished when its latest note was written. The header
// of a tracked job does not finish it.
func (r *record) finishedInLog() bool {
	return (r.hasNotes || !r.Tracked) && r.finishedForGood(r.written.Time())
}

// finishedForGood reports whether the job is finished, and its client cannot go on to queue for its
// down targets. A rollout does that after its last result.
func (r *record) finishedForGood(now time.Time) bool {
	isDown := func(t *target) bool { return t.noted != nil && t.noted.Outcome == protocol.Down }
	mayQueue := r.Tracked && r.queue == nil && !r.closed && !r.abandoned && !now.After(r.until)
	return r.finished(now) && (!mayQueue || !r.anyTarget(isDown))
}

// noteExpiry appends an empty note to a job that time alone has finished, so that its end is
// announced. It returns false while the job's end is still to be announced.
func (s *Service) noteExpiry(ctx context.Context, j *job, now time.Time) bool {
	r := j.record
	if r.cancelledBy != "" || r.finishedInLog() {
		return true
	}
	// Release 1.0 noted no ends, and those of its jobs are not news.
	longAgo := s.started.Add(-24 * time.Hour)
	if r.until.Before(longAgo) && r.finished(longAgo) {
		return true
	}
	// Clients and nodes could not add to the job while this broker was away.
	justStarted := now.Sub(s.started) < protocol.JobLease/2
	return !justStarted && r.finishedForGood(now) && s.appendNote(ctx, j, note{}) == nil
}

// noteLapse announces, once, the end of a run whose client has gone. It returns false if that is
// still to be done.
func (s *Service) noteLapse(ctx context.Context, r *run) bool {
	if r.Lapsed || s.runState(r) != protocol.RunAbandoned {
		return true
	}
	r.Lapsed = true
	if s.saveRun(ctx, r) != nil {
		return false
	}
	s.announceSummary("finished", s.runSummary(r))
	return true
}
