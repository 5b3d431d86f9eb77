package events

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

// newLog returns a log whose store is not yet open, and the number of its writes.
func newLog(t *testing.T) (l *Log, writes *int) {
	t.Parallel()
	srv := pkitest.Must(server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}))
	srv.Start()
	t.Cleanup(srv.Shutdown)
	nc := pkitest.Must(nats.Connect("", nats.InProcessServer(srv), nats.Timeout(time.Minute)))
	t.Cleanup(nc.Close)
	writes = new(int)
	return New(Options{
		Store: pkitest.Must(store.New(nc, store.Options{Replicas: 1})), Queue: NewQueue(),
		MayReadAll: func(string) bool { return false }, Written: func() { *writes++ },
		MaxAge: time.Hour, MaxSize: 1 << 30,
	}), writes
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func join(l *Log, from, to int) {
	for i := from; i < to; i++ {
		l.Queue.Add(protocol.Event{Type: "joined", Identity: fmt.Sprint("node", i), Arrival: protocol.ArrivalReturn})
	}
}

func readAll(t *testing.T, l *Log, from protocol.Position) (events []protocol.Event) {
	for page := (protocol.EventsPage{Next: from, More: true}); page.More; {
		page = pkitest.Must(l.Read(t.Context(), protocol.Peer{Name: "bob"}, protocol.EventsQuery{From: page.Next}))
		events = append(events, page.Events...)
	}
	return events
}

func expectNodes(t *testing.T, events []protocol.Event, from, to int) {
	t.Helper()
	if len(events) != to-from {
		t.Fatalf("there are %d events, want %d", len(events), to-from)
	}
	for i, e := range events {
		if e.Identity != fmt.Sprint("node", from+i) {
			t.Fatalf("event %d is %+v", i, e)
		}
	}
}

func TestAReturningFleetTakesFewWrites(t *testing.T) {
	l, writes := newLog(t)
	join(l, 0, 10_000)
	if err := l.Flush(t.Context()); !protocol.IsRefusal(err, protocol.CodeNoStore) {
		t.Fatalf("a store that is not open gave %v", err)
	}
	check(t, l.Store.Open(t.Context()))
	check(t, l.Flush(t.Context()))
	if *writes > 4 {
		t.Errorf("it took %d writes", *writes)
	}
	events := readAll(t, l, protocol.Oldest)
	expectNodes(t, events, 0, 10_000)
	expectNodes(t, readAll(t, l, events[5000].Position), 5001, 10_000)
}

func TestAWriteThatGotNoAnswerIsStoredOnce(t *testing.T) {
	l, _ := newLog(t)
	check(t, l.Store.Open(t.Context()))
	join(l, 0, 2)
	unanswered := l.Queue.next()
	pkitest.Must(l.batches.Create(t.Context(), unanswered.key, unanswered.events))
	join(l, 2, 3)
	check(t, l.Flush(t.Context()))
	expectNodes(t, readAll(t, l, protocol.Oldest), 0, 3)
}

func TestEventsThatDoNotFitInTheQueueLeaveOneGap(t *testing.T) {
	l, _ := newLog(t)
	large := protocol.Event{Type: "started", Job: &protocol.JobSummary{Owner: "alice", Action: strings.Repeat("x", 100<<10)}}
	for range 2 * maxQueued / (100 << 10) {
		l.Queue.Add(large)
	}
	check(t, l.Store.Open(t.Context()))
	check(t, l.Flush(t.Context()))
	join(l, 0, 1)
	check(t, l.Flush(t.Context()))
	events := readAll(t, l, protocol.Oldest)
	if len(events) != 2 || events[0].Type != protocol.EventGap || events[1].Identity != "node0" {
		t.Errorf("the events are %.500v", events)
	}
}

func TestTheOldestEventsGoWhenTheLogIsTooLarge(t *testing.T) {
	l, _ := newLog(t)
	check(t, l.Store.Open(t.Context()))
	for i := range 10 {
		join(l, 1000*i, 1000*(i+1))
		check(t, l.Flush(t.Context()))
	}
	first := readAll(t, l, protocol.Oldest)[0]
	l.MaxSize = 250 << 10
	check(t, l.Sweep(t.Context(), time.Now()))
	events := readAll(t, l, first.Position)
	if events[0].Type != protocol.EventGap {
		t.Errorf("the first event is %+v", events[0])
	}
	expectNodes(t, events[1:], 6000, 10_000)
}
