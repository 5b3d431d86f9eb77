package history

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

func TestAFloodEvictsOnlyItsOwnCallersHistory(t *testing.T) {
	for name, queued := range map[string]bool{"of calls that have ended": false, "of queued calls": true} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t)
			h.limits.MaxSize = 1 << 20
			ok := map[string]protocol.Outcome{"a": protocol.OK}
			entries := []*Entry{newEntry(300*day, "alice", true, ok)}
			for i := range 200 {
				age := time.Duration(200-i) * time.Minute
				e := newEntry(age, "flood", true, ok)
				e.Request, e.Open = make([]byte, 20<<10), queued
				rand.Read(e.Request)
				entries = append(entries, e)
				if i%20 == 0 { // These share blocks with the flood.
					entries = append(entries, newEntry(age, "alice", true, ok))
				}
			}
			commit(t, h, entries...)
			dropped := pkitest.Must(pkitest.Must(h.View(t.Context())).Trim(t.Context()))
			of := func(caller string) []string {
				return listAll(t, h, protocol.HistoryQuery{Search: protocol.Search{Callers: []string{caller}}})
			}
			if left := len(of("alice")); left != 11 {
				t.Errorf("alice has %d of her 11 calls", left)
			}
			flood := of("flood")
			if dropped != 200-len(flood) || !slices.Contains(flood, entries[len(entries)-1].ID) {
				t.Errorf("%d calls count as dropped, and %d of the flood are left", dropped, len(flood))
			}
			if size := pkitest.Must(h.bucket.Size(t.Context())); !queued && size > h.limits.MaxSize {
				t.Errorf("the history still takes %d bytes", size)
			}
		})
	}
}

func TestTrimmingSparesABlockThatAnotherBrokerHasWrittenSince(t *testing.T) {
	h := newHistory(t)
	commit(t, h, newEntry(time.Minute, "a", true, nil))
	stale := pkitest.Must(h.View(t.Context()))
	queued := newEntry(0, "a", true, nil)
	queued.Open = true
	commit(t, h, queued)
	h.limits.MaxSize = 1
	dropped := pkitest.Must(stale.Trim(t.Context()))
	if got := listAll(t, h, protocol.HistoryQuery{}); dropped != 0 || !slices.Contains(got, queued.ID) {
		t.Errorf("it dropped %d entries, and left %v", dropped, got)
	}
}

// After a failover, the repeat of a write can conflict with its own first attempt.
func TestAConflictDiscardsNoVersionThatIsOrMayBeInUse(t *testing.T) {
	h := newHistory(t)
	e := newEntry(0, "a", true, nil)
	commit(t, h, e)
	landed := pkitest.Must(h.View(t.Context())).summaries[0]
	h.discardLoser(t.Context(), landed, 0)
	if got := listAll(t, h, protocol.HistoryQuery{}); !slices.Equal(got, []string{e.ID}) {
		t.Errorf("the history has %v", got)
	}
	inFlight := &summary{name: landed.name, Block: "next"}
	pkitest.Must(h.bucket.Put(t.Context(), inFlight.key(), []byte("x")))
	h.discardLoser(t.Context(), inFlight, landed.revision)
	if _, err := h.bucket.Get(t.Context(), inFlight.key()); err != nil {
		t.Errorf("a version whose summary may yet be written: %v", err)
	}
}

func TestANodesFailureLateInALongRunIsListed(t *testing.T) {
	h := newHistory(t)
	run := newEntry(time.Hour, "a", true, nil)
	for i := range 60 {
		outcome := protocol.OK
		if i >= 30 {
			outcome = protocol.Failed
		}
		step := newEntry(time.Duration(60-i)*time.Minute, "a", true, map[string]protocol.Outcome{"web01": outcome})
		run.Steps = append(run.Steps, step)
	}
	commit(t, h, run)
	query := protocol.HistoryQuery{Search: protocol.Search{Nodes: []string{"web01"}}}
	page := pkitest.Must(pkitest.Must(h.View(t.Context())).Search(t.Context(), query, "", nil))
	steps := page.Items[0].Steps
	last := steps[len(steps)-1]
	if got := fmt.Sprint(len(steps), " ", last.Results[0].Outcome); got != "21 failed" {
		t.Errorf("the number of steps and the last one's outcome are %s", got)
	}
}

func TestTrimmingRemovesTheVersionsThatAKilledBrokerLeft(t *testing.T) {
	h := newHistory(t)
	kept := newEntry(0, "a", true, nil)
	commit(t, h, newEntry(3*day, "a", true, nil))
	stale := pkitest.Must(h.View(t.Context()))
	commit(t, h, kept)
	summaries := pkitest.Must(h.View(t.Context())).summaries
	live, halfDropped := summaries[0], summaries[1]
	if err := h.bucket.DeleteAt(t.Context(), halfDropped.name+".summary", halfDropped.revision); err != nil {
		t.Fatal(err)
	}
	unlisted := []string{halfDropped.key(), "never-listed.first.block", live.name + ".replaced.block"}
	for _, key := range unlisted[1:] {
		pkitest.Must(h.bucket.Put(t.Context(), key, []byte("x")))
	}
	expectAfterTrim := func(view *View, want ...string) {
		t.Helper()
		h.sweptAt = time.Time{}
		pkitest.Must(view.Trim(t.Context()))
		got := pkitest.Must(h.bucket.Keys(t.Context(), "*.*.block"))
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("the store has %v, want %v", got, want)
		}
	}
	// Another broker may be about to write the summary of a new version.
	expectAfterTrim(stale, append(unlisted, live.key())...)
	expectAfterTrim(stale, halfDropped.key(), live.key())
	expectAfterTrim(pkitest.Must(h.View(t.Context())), halfDropped.key(), live.key())
	expectAfterTrim(pkitest.Must(h.View(t.Context())), live.key())
	if got := listAll(t, h, protocol.HistoryQuery{}); !slices.Equal(got, []string{kept.ID}) {
		t.Errorf("the history has %v", got)
	}
}
