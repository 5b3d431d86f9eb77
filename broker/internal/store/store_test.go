package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

func bucket[T any](t *testing.T) *Bucket[T] {
	t.Helper()
	srv := must(server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}))
	srv.Start()
	t.Cleanup(srv.Shutdown)
	nc := must(nats.Connect("", nats.InProcessServer(srv), nats.Timeout(time.Minute)))
	t.Cleanup(nc.Close)
	s := must(New(nc, Options{Replicas: 1}))
	b := Declare[T](s, Spec{Name: "things", Format: 1})
	_, err := b.Get(t.Context(), "a")
	if refusal, ok := errors.AsType[*protocol.Refusal](err); !ok || refusal.Code != protocol.CodeNoStore {
		t.Fatalf("before the store is open, got %v", err)
	}
	if err := s.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
	return b
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestCompareAndSwap(t *testing.T) {
	t.Parallel()
	b, ctx := bucket[int](t), t.Context()
	expect := func(got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	first := must(b.Create(ctx, "a", 1))
	_, err := b.Create(ctx, "a", 2)
	expect(err, ErrConflict)
	second := must(b.Update(ctx, "a", 2, first))
	expect(b.DeleteAt(ctx, "a", first), ErrConflict)
	expect(b.DeleteAt(ctx, "a", second), nil)
	_, err = b.Get(ctx, "a")
	expect(err, ErrNotFound)

	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() { expect(b.Modify(ctx, "a", func(n *int, _ bool) error { *n++; return nil }), nil) })
	}
	writers.Wait()
	if got := must(b.Get(ctx, "a")).Value; got != 20 {
		t.Errorf("20 increments made %d", got)
	}
	for _, key := range []string{"", "a b", "a.*", ">", "a..b", "a\r\nPUB"} {
		if _, err := b.Put(ctx, key, 1); err == nil {
			t.Errorf("%q was taken as a key", key)
		}
	}
}

func TestLargeValuesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	b, ctx := bucket[[]byte](t), t.Context()
	for i, size := range []int{partSize, partSize + 1, 3 * partSize, 3*partSize - 1} {
		value := bytes.Repeat([]byte{byte(i), 1, 2, 3, 4, 5, 6}, size)[:size]
		must(b.Put(ctx, "a", value))
		if !bytes.Equal(must(b.Get(ctx, "a")).Value, value) || !bytes.Equal(must(b.List(ctx, ">"))["a"].Value, value) {
			t.Errorf("a value of %d bytes came back changed", size)
		}
		if used := must(b.Size(ctx)); used > int64(size)+4096 {
			t.Errorf("a value of %d bytes takes %d", size, used)
		}
	}
	if err := b.Delete(ctx, "a"); err != nil || must(b.Size(ctx)) > 4096 {
		t.Errorf("deleting left %d bytes, with error %v", must(b.Size(ctx)), err)
	}
}

func TestAConflictLeavesNoPartsBehind(t *testing.T) {
	t.Parallel()
	b, ctx, value := bucket[[]byte](t), t.Context(), make([]byte, 2*partSize)
	expectOneCopy := func(after string) {
		t.Helper()
		if used := must(b.Size(ctx)); used > int64(len(value))+4096 || !bytes.Equal(must(b.Get(ctx, "a")).Value, value) {
			t.Errorf("after %s, a value of %d bytes has changed or takes %d", after, len(value), used)
		}
	}
	first := must(b.Create(ctx, "a", value))
	must(b.Update(ctx, "a", value, first))
	for _, revision := range []uint64{0, first} {
		if _, err := b.Update(ctx, "a", value, revision); !errors.Is(err, ErrConflict) {
			t.Errorf("at revision %d, got %v", revision, err)
		}
		expectOneCopy("a conflict")
	}
	if err := b.Delete(ctx, "a"); err != nil {
		t.Fatal(err)
	}
	must(b.Create(ctx, "a", value))
	expectOneCopy("creating a deleted key")
}

func TestWatch(t *testing.T) {
	t.Parallel()
	b := bucket[string](t)
	ctx, stop := context.WithCancel(t.Context())
	must(b.Put(ctx, "in.a", "before"))
	seen := make(chan string, 10)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		b.Watch(ctx, "in.*", func(e Entry[string]) { seen <- fmt.Sprintf("%s=%s %v", e.Key, e.Value, e.Deleted) }, nil)
	})
	defer watcher.Wait()
	defer stop()
	got := <-seen
	must(b.Put(ctx, "out.a", "unseen"))
	must(b.Put(ctx, "in.b", "after"))
	got += ", " + <-seen
	if err := b.Delete(ctx, "in.a"); err != nil {
		t.Fatal(err)
	}
	if got, want := got+", "+<-seen, "in.a=before false, in.b=after false, in.a= true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The sizes are within one batch, several batches, and more than nats-server's index answers for.
func TestScanOfAPrefixKeepsTheOrderOfWriting(t *testing.T) {
	b := bucket[int](t)
	scan := func(pattern string, after uint64) (values []int) {
		for e, err := range b.Scan(t.Context(), pattern, after) {
			values = append(values, must(e, err).Value)
		}
		return values
	}
	for _, size := range []int{3, 600, 1100} {
		prefix := fmt.Sprint("job", size)
		var want []int
		var revisions []uint64
		for n := size; n > 0; n-- {
			revisions = append(revisions, must(b.Put(t.Context(), fmt.Sprint(prefix, ".", n), n)))
			want = append(want, n)
		}
		must(b.Put(t.Context(), "other."+prefix, -1))
		last := must(b.Put(t.Context(), fmt.Sprint(prefix, ".", size), 0))
		want = append(want[1:], 0)
		if got := scan(prefix+".*", 0); !slices.Equal(got, want) {
			t.Errorf("%d keys: got %v", size, got)
		}
		if got := scan(prefix+".*", revisions[1]); !slices.Equal(got, want[1:]) {
			t.Errorf("%d keys, after the second: got %v", size, got)
		}
		if got := append(scan(prefix+".*", last), scan(prefix+"x.*", 0)...); got != nil {
			t.Errorf("%d keys, after the last or under another prefix: got %v", size, got)
		}
	}
}
