package history

import (
	"math"
	"slices"
	"testing"
	"time"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

func TestCountsByPeriodAndOwner(t *testing.T) {
	h := newHistory(t)
	entry := func(minutes int, caller string, outcome protocol.Outcome) *Entry {
		return newEntry(time.Duration(minutes)*time.Minute, caller, true, map[string]protocol.Outcome{"n1": outcome})
	}
	late := entry(30, "alice", protocol.Silent)
	commit(t, h, entry(200, "alice", protocol.Failed), entry(150, "alice", protocol.Denied),
		entry(140, "bob", protocol.Down), late)
	answered := entry(30, "alice", protocol.OK)
	answered.ID, answered.Started = late.ID, late.Started
	poll := entry(5, "alice", protocol.OK)
	poll.Poll = true
	fresh := []*Entry{answered, poll, entry(10, "bob", protocol.Failed)}

	view := pkitest.Must(h.View(t.Context()))
	q := protocol.ActivityQuery{Since: protocol.At(time.Now().Add(-3 * time.Hour)), Step: 3600_000, Periods: 3}
	for owner, want := range map[string][]protocol.ActivityCount{
		"":      {{Jobs: 2, Failed: 1}, {}, {Jobs: 2, Failed: 1}},
		"alice": {{Jobs: 1, Failed: 1}, {}, {Jobs: 1}},
		"carol": {{}, {}, {}},
	} {
		got := pkitest.Must(view.Count(t.Context(), q, owner, fresh))
		if !slices.Equal(got.Periods, want) {
			t.Errorf("%q: got %v, want %v", owner, got.Periods, want)
		}
	}
	// A block that is written again is counted again.
	commit(t, h, answered)
	got := pkitest.Must(pkitest.Must(h.View(t.Context())).Count(t.Context(), q, "alice", nil))
	if want := (protocol.ActivityCount{Jobs: 1}); got.Periods[2] != want {
		t.Errorf("after a late reply was stored: got %v, want %v", got.Periods[2], want)
	}
	for _, bad := range []protocol.ActivityQuery{
		{}, {Since: 1, Periods: 1}, {Since: 1, Step: 1, Periods: 401}, {Since: 1, Step: math.MaxInt64, Periods: 2},
	} {
		if _, err := view.Count(t.Context(), bad, "", nil); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestAnEntryThatExpiresAfterItWasCountedIsLeftOut(t *testing.T) {
	h := newHistory(t)
	commit(t, h, newEntry(2*time.Hour, "alice", false, map[string]protocol.Outcome{"n1": protocol.OK}))
	view := pkitest.Must(h.View(t.Context()))
	q := protocol.ActivityQuery{Since: protocol.At(time.Now().Add(-3 * time.Hour)), Step: 3 * 3600_000, Periods: 1}
	for _, want := range []int{1, 0} {
		if got := pkitest.Must(view.Count(t.Context(), q, "", nil)).Periods[0].Jobs; got != want {
			t.Errorf("%d jobs are counted, want %d", got, want)
		}
		h.limits.ReadOnlyMaxAge = time.Hour
	}
}
