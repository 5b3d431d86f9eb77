package broker

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func TestOneRunHoldsALock(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.caller("op")
	var (
		winner  atomic.Pointer[protocol.Lock]
		running sync.WaitGroup
	)
	for i := range 10 {
		running.Go(func() {
			claim := protocol.Lock{Name: "nightly.run", Token: protocol.NewID(), Holder: fmt.Sprint("run ", i)}
			if state, err := bus.Ask(t.Context(), c, protocol.OpLock, claim); err != nil || state.Acquired && winner.Swap(&claim) != nil {
				t.Errorf("a second holder, or %v", err)
			}
		})
	}
	running.Wait()
	holder, other := *winner.Load(), protocol.Lock{Name: "nightly.run", Token: protocol.NewID()}
	ask(t, c, protocol.OpUnlock, other)
	if state := ask(t, c, protocol.OpLock, other); state.Acquired || state.Holder != holder.Holder {
		t.Errorf("got %+v, want it held by %s", state, holder.Holder)
	}
	if !ask(t, c, protocol.OpLock, holder).Acquired {
		t.Error("the holder cannot renew")
	}
	ask(t, c, protocol.OpUnlock, holder)
	if !ask(t, c, protocol.OpLock, other).Acquired {
		t.Error("the lock is not free")
	}
	refused(t, c, protocol.OpLock, protocol.Lock{Name: "a.>", Token: other.Token}, "not a lock's name")
}

func TestAttachment(t *testing.T) {
	t.Parallel()
	r := newRig(t, "broker.attachments.max_size = 2M")
	c, n := r.caller("op"), r.node("a", "")
	file := make([]byte, 2*protocol.ChunkSize+5)
	_, _ = rand.Read(file)
	name := protocol.Attachment{Digest: protocol.Sum(file), Size: int64(len(file))}
	chunk := func(i int64) protocol.Chunk {
		return protocol.Chunk{Attachment: name, Offset: i * protocol.ChunkSize, Data: file[i*protocol.ChunkSize : min((i+1)*protocol.ChunkSize, name.Size)]}
	}
	has := func(chunk protocol.Chunk, want int64) {
		t.Helper()
		if got := ask(t, c, protocol.OpAttach, chunk).Size; got != want {
			t.Fatalf("the broker has %d bytes, want %d", got, want)
		}
	}
	wrong := chunk(0)
	wrong.Data = make([]byte, protocol.ChunkSize)
	has(chunk(1), 0)
	has(wrong, protocol.ChunkSize)
	has(chunk(1), 2*protocol.ChunkSize)
	refused(t, c, protocol.OpAttach, chunk(2), "does not match its digest")
	has(protocol.Chunk{Attachment: name}, 0)
	has(chunk(0), protocol.ChunkSize)
	has(chunk(1), 2*protocol.ChunkSize)
	has(chunk(0), 2*protocol.ChunkSize)
	has(chunk(2), name.Size)
	refused(t, c, protocol.OpAttach, protocol.Chunk{Attachment: protocol.Attachment{Size: 1 << 20}}, "broker.attachments.max_size")

	if err := r.files.Sweep(t.Context(), time.Now()); err != nil {
		t.Fatal(err)
	}
	for i := range int64(3) {
		if !bytes.Equal(ask(t, n, protocol.OpFetch, protocol.ChunkQuery{Digest: name.Digest, Offset: i * protocol.ChunkSize}), chunk(i).Data) {
			t.Errorf("chunk %d differs", i)
		}
	}
	if err := r.files.Sweep(t.Context(), time.Now().Add(2*time.Hour)); err != nil {
		t.Fatal(err)
	}
	refused(t, n, protocol.OpFetch, protocol.ChunkQuery{Digest: name.Digest}, "not_found")
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c, a := r.caller("op"), r.node("a", "big: "+strings.Repeat("x", 2<<20))
	j := newJob(t, "a").open(c)
	j.deliver(a, final(protocol.OK, 0))
	file, cfg := filepath.Join(t.TempDir(), "backup"), r.cfg
	if _, err := Backup(t.Context(), cfg, file, zerolog.Nop()); err != nil {
		t.Fatalf("while running: %v", err)
	}
	refusal := func(file string, force bool, want string) {
		t.Helper()
		if _, err := Restore(cfg, file, force); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refusal(file, true, "stop it first")
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := Backup(t.Context(), cfg, file, zerolog.Nop()); err != nil {
		t.Fatalf("while stopped: %v", err)
	}
	whole, _ := os.ReadFile(file)
	if err := os.WriteFile(file+".cut", whole[:len(whole)-4], 0o600); err != nil {
		t.Fatal(err)
	}
	refusal(file+".cut", true, "cut short")
	refusal(cfg.File(), true, "not a backup")
	refusal(file, false, "--force")

	if done, err := Restore(cfg, file, true); err != nil || done.Earlier == "" {
		t.Fatal(done, err)
	}
	r.boot()
	c = r.caller("op")
	equal(t, j.counts(c)+j.stored(c), "map[ok:1]a:f")
	back := r.connect("a", "big: "+strings.Repeat("x", 2<<20))
	back.hello.Registration, back.hello.Schemas = nil, nil
	if w := ask(t, back, protocol.OpHello, back.hello); w.NeedRegistration {
		t.Errorf("the registration was not restored: %+v", w)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	later, err := store.New(r.inner, store.Options{Replicas: 1})
	if err != nil {
		t.Fatal(err)
	}
	store.Declare[[]byte](later, store.Spec{Name: "jobs", Format: 1000})
	if err := errors.Join(later.Open(t.Context()), r.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := StartWith(t.Context(), r.cfg, zerolog.Nop()); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}
