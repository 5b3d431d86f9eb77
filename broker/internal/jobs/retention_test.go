package jobs

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/history"
	"example.org/muster/broker/internal/roster"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

// serviceWithJobs stores a header and a note for each of count jobs, and returns the jobs in
// the store's order. Their start times are in the opposite order.
func serviceWithJobs(t *testing.T, count int) (*Service, []indexEntry) {
	options := &server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}
	srv := pkitest.Must(server.NewServer(options))
	srv.Start()
	t.Cleanup(srv.Shutdown)
	nc := pkitest.Must(nats.Connect("", nats.InProcessServer(srv), nats.Timeout(time.Minute)))
	t.Cleanup(nc.Close)
	st := pkitest.Must(store.New(nc, store.Options{Replicas: 1}))
	nodes := roster.New(roster.Options{Store: st})
	s := pkitest.Must(New(t.Context(), Options{
		Store: st, Fleet: nc, Roster: nodes, Announce: func(protocol.Event) {},
		History: history.Limits{MaxAge: time.Hour, ReadOnlyMaxAge: time.Hour},
	}))
	if err := errors.Join(st.Open(t.Context()), nodes.Load(t.Context())); err != nil {
		t.Fatal(err)
	}
	all := make([]indexEntry, count)
	for i := range all {
		all[i] = indexEntry{id: protocol.NewID(), owner: "alice", started: protocol.Millis(count - i)}
		pkitest.Must(s.log.Put(t.Context(), all[i].key(), []byte("{}")))
		pkitest.Must(s.log.Put(t.Context(), entryKey(all[i].id, "note"), []byte("{}")))
	}
	return s, all
}

func TestTruncationStopsAtTheFirstJobThatIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		kept        int
		margin      time.Duration
		parts, cuts bool
	}{
		"an old job is kept":      {kept: 12, cuts: true},
		"the oldest job is kept":  {kept: 0},
		"all are within a margin": {kept: 12, margin: time.Hour, parts: true},
		"no header is in parts":   {kept: 12, margin: time.Hour, cuts: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, all := serviceWithJobs(t, 20)
			if c.parts {
				pkitest.Must(s.log.Put(t.Context(), all[19].key(), make([]byte, 1<<20)))
			}
			expired := slices.Delete(slices.Clone(all), c.kept, c.kept+1)
			truncated := pkitest.Must(s.truncate(t.Context(), expired, c.margin))
			if len(truncated) > 0 != c.cuts {
				t.Errorf("%d jobs were cut off", len(truncated))
			}
			for i, l := range all {
				keys := pkitest.Must(s.log.Keys(t.Context(), l.id+".>"))
				if truncated[l.id] && len(keys) > 0 {
					t.Errorf("job %d counts as cut off, and still has %q", i, keys)
				}
				if (i >= c.kept || !c.cuts) && len(keys) != 2 {
					t.Errorf("job %d must be whole, and has %q", i, keys)
				}
			}
			if err := s.drop(t.Context(), expired); err != nil {
				t.Fatal(err)
			}
			left := pkitest.Must(s.log.Keys(t.Context(), ">"))
			kept := pkitest.Must(s.log.Keys(t.Context(), all[c.kept].id+".>"))
			if len(left) != 2 || len(kept) != 2 {
				t.Errorf("the log has %q, and the kept job %q", left, kept)
			}
		})
	}
}

func TestARecordWhoseRequestCannotBeReadIsDroppedWhenOld(t *testing.T) {
	s, _ := serviceWithJobs(t, 1) // Its header is JSON, but holds no request.
	if err := s.dropOld(t.Context()); err != nil {
		t.Fatal(err)
	}
	if left := pkitest.Must(s.log.Keys(t.Context(), ">")); len(left) > 0 {
		t.Errorf("the log has %q", left)
	}
}

func TestARunIsKeptUntilItHasEnded(t *testing.T) {
	s, _ := serviceWithJobs(t, 0)
	s.MaxAge, s.MaxSize = time.Nanosecond, 1<<30
	alice := protocol.Peer{Name: "alice"}
	w := protocol.RunWrite{ID: protocol.NewID(), Attempt: protocol.NewID(), Entry: []byte("x"), Begin: &protocol.RunOpen{}}
	for _, ended := range []bool{false, true} {
		w.Status.Ended = ended
		pkitest.Must(s.writeRun(t.Context(), alice, w))
		if err := s.dropOld(t.Context()); err != nil {
			t.Fatal(err)
		}
		if keys := pkitest.Must(s.log.Keys(t.Context(), w.ID+".>")); ended != (len(keys) == 0) {
			t.Errorf("a run with ended=%v has the keys %v", ended, keys)
		}
	}
}
