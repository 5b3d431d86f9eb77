package jobs

import (
	"strings"
	"testing"
	"time"

	"example.org/muster/broker/internal/history"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

func TestThePrefixOfADroppedJobNamesNoOtherJob(t *testing.T) {
	s, records := serviceWithJobs(t, 1)
	s.MayReadAll = func(caller string) bool { return caller == "admin" }
	kept := records[0].id
	entry := func(owner string, shared int) *history.Entry {
		other := "0"
		if kept[shared] == '0' {
			other = "1"
		}
		id := kept[:shared] + other + kept[shared+1:]
		return &history.Entry{Open: true, JobSummary: protocol.JobSummary{
			ID: id, Owner: owner, Started: protocol.At(time.Now()),
		}}
	}
	entries := []*history.Entry{entry("alice", 4), entry("bob", 6), entry("alice", 1)}
	entries[2].ID = kept
	view := pkitest.Must(s.history.View(t.Context()))
	view.Classify(entries)
	if err := view.Commit(t.Context(), entries, 1); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		caller string
		digits int
		unique bool
	}{{"alice", 4, false}, {"alice", 5, true}, {"admin", 5, false}, {"admin", 7, true}} {
		id, err := s.completeID(t.Context(), protocol.Peer{Name: c.caller}, kept[:c.digits])
		ambiguous := err != nil && strings.Contains(err.Error(), "give more of it")
		if c.unique != (err == nil && id == kept) || c.unique == ambiguous {
			t.Errorf("%+v: got %q and %v", c, id, err)
		}
	}
}
