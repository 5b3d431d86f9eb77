package jobs

import (
	"testing"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// rolloutWithADownTarget returns a record in which every connected target has answered.
func rolloutWithADownTarget(written time.Time) *record {
	return &record{
		header: header{Tracked: true}, hasNotes: true, written: protocol.At(written), until: written.Add(time.Minute),
		targets: map[string]*target{
			"up":   {result: protocol.OK},
			"down": {noted: &protocol.JobOutcome{Outcome: protocol.Down}},
		},
	}
}

func TestARolloutDoesNotFinishWhileItMayQueue(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*record)
		finished bool
	}{
		"its client is at work": {func(*record) {}, false},
		"its client closed it":  {func(r *record) { r.closed = true }, true},
		"its client has gone":   {func(r *record) { r.abandoned = true }, true},
		"its time is up":        {func(r *record) { r.written = protocol.At(r.until.Add(time.Second)) }, true},
		"no target is down":     {func(r *record) { delete(r.targets, "down") }, true},
	} {
		r := rolloutWithADownTarget(time.Now())
		c.change(r)
		if got := r.finishedInLog(); got != c.finished {
			t.Errorf("%s: finished is %v", name, got)
		}
	}
}

func TestAJobThatEndedLongAgoIsNotAnnounced(t *testing.T) {
	s, _ := serviceWithJobs(t, 0)
	j := &job{id: protocol.NewID(), record: rolloutWithADownTarget(time.Now().Add(-7 * 24 * time.Hour))}
	j.record.hasNotes = false
	if !s.noteExpiry(t.Context(), j, time.Now()) {
		t.Error("its end is still to be announced")
	}
}
