package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

const day = 24 * time.Hour

func newHistory(t *testing.T) *History {
	options := &server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}
	srv := pkitest.Must(server.NewServer(options))
	srv.Start()
	t.Cleanup(srv.Shutdown)
	nc := pkitest.Must(nats.Connect("", nats.InProcessServer(srv), nats.Timeout(time.Minute)))
	t.Cleanup(nc.Close)
	st := pkitest.Must(store.New(nc, store.Options{Replicas: 1}))
	h := pkitest.Must(New(st, Limits{MaxAge: 365 * day, ReadOnlyMaxAge: 30 * day, MaxSize: 1 << 30}))
	if err := st.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
	return h
}

func newEntry(age time.Duration, caller string, changing bool, results map[string]protocol.Outcome) *Entry {
	e := &Entry{Changing: changing, Series: rand.Uint32(), JobSummary: protocol.JobSummary{
		ID: protocol.NewID(), Owner: caller, Caller: "cert=" + caller, Agent: "shell", Action: "run",
		Started: protocol.At(time.Now().Add(-age)), Targets: len(results), Outcomes: map[protocol.Outcome]int{},
	}}
	var targets []string
	for node, outcome := range results {
		targets = append(targets, node)
		e.Outcomes[outcome]++
	}
	e.SetResults(targets, func(node string) (protocol.Outcome, string) { return results[node], "" })
	return e
}

func commit(t *testing.T, h *History, entries ...*Entry) {
	t.Helper()
	view := pkitest.Must(h.View(t.Context()))
	view.Classify(entries)
	if err := view.Commit(t.Context(), entries, view.Through+1); err != nil {
		t.Fatal(err)
	}
}

// listAll follows the cursor to the end, and returns the ids.
func listAll(t *testing.T, h *History, q protocol.HistoryQuery, fresh ...*Entry) (ids []string) {
	for {
		page := pkitest.Must(pkitest.Must(h.View(t.Context())).Search(t.Context(), q, "", fresh))
		for _, item := range page.Items {
			ids = append(ids, item.ID)
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			return ids
		}
	}
}

func TestPagesHaveWhatAPlainScanFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	h := newHistory(t)
	results := map[*Entry]map[string]protocol.Outcome{}
	var all, batch []*Entry
	for i := range 900 {
		of := map[string]protocol.Outcome{}
		for range random.IntN(6) {
			of[fmt.Sprint("n", random.IntN(40), ".lab")] = []protocol.Outcome{protocol.OK, protocol.Failed}[random.IntN(2)]
		}
		e := newEntry(0, fmt.Sprint("u", random.IntN(30)), random.IntN(2) == 0, of)
		e.Started = e.Started/1e8*1e8 - protocol.Millis(random.IntN(80))*3600_000 // Many start together.
		e.Series = uint32(random.IntN(60))
		// Some entries replace earlier ones, as after a late reply.
		if n := random.IntN(len(all) + 1); i%5 == 4 && n < len(all) && !slices.Contains(batch, all[n]) {
			e.ID, e.Started, e.Changing = all[n].ID, all[n].Started, e.Changing || all[n].Changing
			all = slices.Delete(all, n, n+1)
		}
		all, batch, results[e] = append(all, e), append(batch, e), of
		if i%70 == 0 {
			commit(t, h, batch...)
			batch = nil
		}
	}
	pkitest.Must(h.View(t.Context())).Classify(batch)
	slices.SortFunc(all, func(a, b *Entry) int { return oldestFirst(b, a) })
	for _, s := range []protocol.Search{
		{}, {Changing: true}, {Nodes: []string{"n7"}}, {Callers: []string{"u3", "cert=U4"}},
		{Nodes: []string{"n9.lab", "n10"}, Outcomes: []protocol.Outcome{protocol.Failed}},
		{Since: all[500].Started, Until: all[100].Started},
	} {
		var want []string
		for _, e := range all {
			hasNode := len(s.Nodes) == 0
			for node, outcome := range results[e] {
				hasNode = hasNode || s.MatchesNode(node) && s.MatchesOutcome(outcome)
			}
			if hasNode && s.MatchesCaller(e.Caller) && s.MatchesTime(e.Started) && (e.Changing || !s.Changing) {
				want = append(want, e.ID)
			}
		}
		got := listAll(t, h, protocol.HistoryQuery{Search: s, Limit: 37}, batch...)
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%+v: got %d entries, want %d in order", s, len(got), len(want))
		}
	}
}

func TestTrimming(t *testing.T) {
	h := newHistory(t)
	ok := map[string]protocol.Outcome{"a": protocol.OK}
	oldChange, oldRead := newEntry(300*day, "a", true, ok), newEntry(20*day, "a", false, ok)
	read, queued := newEntry(0, "a", false, ok), newEntry(200*day, "a", false, ok)
	queued.Open = true
	entries := []*Entry{oldChange, oldRead, read, queued}
	for i := range 12 {
		entries = append(entries, newEntry(time.Duration(i+1)*time.Minute, "cron", true, ok))
		entries[4+i].Series = 1
	}
	commit(t, h, slices.Clone(entries)...)
	trim := func(want int) {
		t.Helper()
		pkitest.Must(pkitest.Must(h.View(t.Context())).Trim(t.Context()))
		if got := listAll(t, h, protocol.HistoryQuery{}); len(got) != want {
			t.Fatalf("%d entries are left, want %d", len(got), want)
		}
	}
	h.limits.ReadOnlyMaxAge = 10 * day
	trim(15)
	// Each step takes one block: the read-only call, the three polls, cron's nine others, and the old change.
	for _, want := range []int{14, 11, 2, 1} {
		h.limits.MaxSize = -1
		for _, s := range pkitest.Must(h.View(t.Context())).summaries {
			if len(s.Open) == 0 {
				h.limits.MaxSize += s.storedSize()
			}
		}
		trim(want)
	}
	if blocks := pkitest.Must(h.bucket.Keys(t.Context(), "*.*.block")); len(blocks) != 1 {
		t.Errorf("the store has the blocks %v, want that of the open entry", blocks)
	}
}

func TestOfTwoWritersOneWinsAndAnOldViewStillReads(t *testing.T) {
	h := newHistory(t)
	first, second, lost := newEntry(3*time.Second, "a", true, nil), newEntry(0, "a", true, nil), newEntry(0, "b", true, nil)
	commit(t, h, first)
	stale := pkitest.Must(h.View(t.Context()))
	commit(t, h, second)
	if found := pkitest.Must(stale.Find(t.Context(), first.ID[:5])); len(found) == 0 {
		t.Error("the old view does not find its entry")
	}
	if err := stale.Commit(t.Context(), []*Entry{lost}, 9); !errors.Is(err, store.ErrConflict) {
		t.Errorf("the second writer got %v", err)
	}
	got, blocks := listAll(t, h, protocol.HistoryQuery{}), pkitest.Must(h.bucket.Keys(t.Context(), "*.*.block"))
	if !slices.Equal(got, []string{second.ID, first.ID}) || len(blocks) != 1 {
		t.Errorf("got %v in the blocks %v", got, blocks)
	}
}

func TestCallsToALargeFleetAreSmall(t *testing.T) {
	h := newHistory(t)
	fleet := map[string]protocol.Outcome{}
	for i := range 10_000 {
		fleet[fmt.Sprintf("web%05d.dc%d.example.com", i, i%3)] = protocol.OK
	}
	var entries []*Entry
	for i := range maxBlockEntries {
		fleet[fmt.Sprintf("web%05d.dc0.example.com", 3*i)] = protocol.Failed
		entries = append(entries, newEntry(0, "a", true, fleet))
	}
	commit(t, h, entries...)
	if each := pkitest.Must(h.bucket.Size(t.Context())) / maxBlockEntries; each > 2000 {
		t.Errorf("each call takes %d bytes", each)
	}
	search := protocol.Search{Nodes: []string{"web00180"}, Outcomes: []protocol.Outcome{protocol.Failed}}
	if got := listAll(t, h, protocol.HistoryQuery{Search: search}); len(got) != 4 {
		t.Errorf("found %d calls, want 4", len(got))
	}
}

// Stored filters must keep answering, so their bytes may not change.
func TestTheBloomFilterIsStable(t *testing.T) {
	if got := fmt.Sprintf("%x", encodeBloom(termsOf(nodeTerm, "Web01"))); got != "1041020204100c00024000000500010110" {
		t.Errorf("got %s", got)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	_, blockErr := decodeBlock([]byte(`{"version":2,"entries":7}`))
	_, summaryErr := decodeSummary("a", 1, []byte(`{"version":2}`))
	if !errors.Is(blockErr, store.ErrNewerFormat) || !errors.Is(summaryErr, store.ErrNewerFormat) {
		t.Errorf("got %v and %v", blockErr, summaryErr)
	}
}

func FuzzDecodeBlock(f *testing.F) {
	e := newEntry(0, "a", true, map[string]protocol.Outcome{"a": protocol.OK, "b": protocol.Down})
	e.Request = []byte("request")
	f.Add(newBlock([]*Entry{e}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := decodeBlock(data)
		if err != nil {
			return
		}
		m := newMatcher(protocol.Search{Nodes: []string{"a"}, Text: "x"}, "")
		for _, e := range b.Entries {
			m.matches(e)
			if item := e.Whole(); len(item.Request) != e.RequestSize {
				t.Errorf("the request has %d bytes, want %d", len(item.Request), e.RequestSize)
			}
		}
	})
}
