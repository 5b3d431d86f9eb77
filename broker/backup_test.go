package broker

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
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

	if done, err := Restore(cfg, file, true); err != nil || done.PreviousDir == "" {
		t.Fatal(done, err)
	}
	r.start()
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
	r := newTestBroker(t)
	later, err := store.New(r.brokersConn, store.Options{Replicas: 1})
	if err != nil {
		t.Fatal(err)
	}
	store.Declare[[]byte](later, store.Spec{Name: "jobs", Format: 1000})
	if err := errors.Join(later.Open(t.Context()), r.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := StartWith(t.Context(), r.cfg, zerolog.Nop(), nil); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}
