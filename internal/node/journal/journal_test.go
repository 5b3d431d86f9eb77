package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRestart(t *testing.T) {
	dir, expires := filepath.Join(t.TempDir(), "requests"), time.Now().Add(time.Minute)
	j, _, err := Open(dir, time.Hour)
	check(t, err)
	interrupted, finished, delivered := KeyOf("cert=a", "1"), KeyOf("cert=a", "2"), KeyOf("cert=b", "1")
	for _, key := range []Key{interrupted, finished, delivered} {
		if !j.MarkSeen(key, expires) || j.MarkSeen(key, expires) {
			t.Fatal("a request must be new exactly once")
		}
		check(t, j.Begin(Entry{Key: key, Expires: protocol.At(expires)}))
	}
	check(t, j.Finish(finished, Reply{Data: []byte(`{ "a": "<" }`)}))
	check(t, j.Done(delivered))

	j, open, err := Open(dir, time.Hour)
	check(t, err)
	if len(open) != 2 || j.MarkSeen(interrupted, expires) || j.MarkSeen(finished, expires) ||
		j.MarkSeen(delivered, expires) {
		t.Errorf("after a restart, %d are open or one was forgotten", len(open))
	}
	if r, err := j.Result(finished); err != nil || string(r.Data) != `{ "a": "<" }` {
		t.Errorf("the result is %s, %v", r.Data, err)
	}
	if _, err := j.Result(interrupted); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an interrupted request has a result: %v", err)
	}

	j.Prune(expires.Add(time.Hour))
	if files, _ := os.ReadDir(dir); len(files) != 4 {
		t.Errorf("pruning must leave just the horizon and what is undelivered, not %v", files)
	}
	if !j.MayHavePruned(expires.Truncate(time.Millisecond)) || j.MayHavePruned(expires.Add(time.Second)) {
		t.Error("a clock that is set back must not revive what was pruned, and only that")
	}
	j, _, err = Open(dir, time.Hour)
	check(t, err)
	if !j.MayHavePrunedFile(expires.Truncate(time.Millisecond)) || j.MayHavePrunedFile(expires.Add(time.Second)) {
		t.Error("that must hold after a restart")
	}
}

func TestFilesOnDisk(t *testing.T) {
	dir, key := t.TempDir(), Key(strings.Repeat("a", 32))
	store := func(text string) {
		check(t, os.WriteFile(filepath.Join(dir, string(key)+".open"), []byte(text), 0o600))
	}

	store(
		`{"version":1,"id":"x","caller":"cert=a","agent":"shell","action":"run","via":"nats","issued":1,"expires":2,"route":{"inbox":"a","id":"x","answers":"` + strings.Repeat(
			"0", 64,
		) + `","instance":"y"}}`,
	)
	_, open, err := Open(dir, time.Hour)
	if err != nil || len(open) != 1 || open[0].Route.Inbox != "a" || open[0].Action != "run" {
		t.Errorf("format 1 reads as %+v, %v", open, err)
	}
	check(t, os.WriteFile(filepath.Join(dir, "horizon"), []byte(`{"version":1,"expires":5}`), 0o600))
	j, _, err := Open(dir, time.Hour)
	if err != nil || !j.MayHavePrunedFile(time.UnixMilli(5)) || j.MayHavePrunedFile(time.UnixMilli(6)) {
		t.Errorf("a horizon of format 1 is misread: %v", err)
	}
	store(`{"vers`)
	if j, _, err := Open(dir, time.Hour); err != nil || j.MarkSeen(key, time.Now()) {
		t.Errorf("a damaged file must still count as seen: %v", err)
	}
	store(`{"version":2}`)
	if _, _, err := Open(dir, time.Hour); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("a later format gives %v", err)
	}
}

func TestAClockThatJumpsAheadPrunesNothing(t *testing.T) {
	j, _, err := Open(t.TempDir(), time.Hour)
	check(t, err)
	key, expires := KeyOf("cert=a", "1"), protocol.At(time.Now().Add(24*time.Hour))
	check(t, j.Block(key, expires))
	// No test can set the clock, so the expiry moves the other way.
	s := j.seen[key]
	s.expires = s.expires.Add(-48 * time.Hour)
	j.seen[key] = s
	j.Prune(time.Now())
	if !j.Has(key) {
		t.Error("it was forgotten with a day to go")
	}
}
