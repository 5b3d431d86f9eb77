package caller

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// named stands in for a provider: its signature only binds a name to a message.
type named string

func (n named) Name() string { return string(n) }

func (n named) Sign(_ context.Context, message []byte) (security.Signature, error) {
	sum := sha256.Sum256(append([]byte(n), message...))
	return security.Signature{Value: sum[:]}, nil
}

func (named) Verify(name string, message []byte, sig security.Signature) error {
	if want, _ := named(name).Sign(context.Background(), message); !bytes.Equal(want.Value, sig.Value) {
		return errors.New("bad signature")
	}
	return nil
}

type bench struct {
	*collector
	t       *testing.T
	request protocol.Digest
}

func node(name string) protocol.Target {
	return protocol.Target{Identity: name, Instance: strings.Repeat("1", 32)}
}

func newBench(t *testing.T, names ...string) bench {
	b := bench{newCollector(
		t.Context(), named(""), protocol.Sum([]byte("call")), time.Hour, false,
	), t, protocol.Request{}.Digest()}
	var workers sync.WaitGroup
	b.start(&workers)
	t.Cleanup(func() { workers.Wait(); b.close() })
	for _, name := range names {
		b.expect(&dispatch{targets: []protocol.Target{node(name)}})
	}
	return b
}

func (b bench) final(name, result string) protocol.Frame {
	return protocol.Frame{Answers: b.call, From: node(name), Kind: protocol.FrameFinal, Result: []byte(result)}
}

func (b bench) seal(signer string, f protocol.Frame) []byte {
	data, err := f.Seal(b.t.Context(), named(signer))
	if err != nil {
		b.t.Fatal(err)
	}
	return data
}

// outcome gives up on a target, and returns what its frames came to.
func (b bench) outcome(name string) *transport.TargetResult {
	b.setFallback(name, protocol.Silent, "gave up")
	return (<-b.events).Result
}

func TestOnlyTheTargetsOwnWordCounts(t *testing.T) {
	const ok = `{"outcome":"ok"}`
	for name, c := range map[string]struct {
		signer string
		change func(bench, *protocol.Frame)
		want   protocol.Outcome
	}{
		"genuine":            {"a", func(bench, *protocol.Frame) {}, protocol.OK},
		"forged":             {"b", func(bench, *protocol.Frame) {}, protocol.Silent},
		"another node's":     {"b", func(_ bench, f *protocol.Frame) { f.From = node("b") }, protocol.Silent},
		"a clone's":          {"a", func(_ bench, f *protocol.Frame) { f.From.Instance = strings.Repeat("2", 32) }, protocol.Silent},
		"to another call":    {"a", func(_ bench, f *protocol.Frame) { f.Answers[0]++ }, protocol.Silent},
		"ok, but unverified": {"a", func(b bench, f *protocol.Frame) { f.Answers = b.request }, protocol.Silent},
		"refused unverified": {"a", func(b bench, f *protocol.Frame) { f.Answers, f.Result = b.request, []byte(`{"outcome":"denied"}`) }, protocol.Denied},
		"claims to be down":  {"a", func(_ bench, f *protocol.Frame) { f.Result = []byte(`{"outcome":"down"}`) }, protocol.Silent},
		"lacks a piece":      {"a", func(_ bench, f *protocol.Frame) { f.Seq, f.Result = 1, []byte(`{"outcome":"ok","pieces":1}`) }, protocol.Silent},
		"data is not JSON":   {"a", func(_ bench, f *protocol.Frame) { f.Data = []byte(`{"a"`) }, protocol.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "a")
			f := b.final("a", ok)
			c.change(b, &f)
			b.enqueue("a", b.seal(c.signer, f))
			if got := b.outcome("a"); got.Outcome != c.want {
				t.Errorf("got %+v, want %s", got, c.want)
			}
		})
	}
}

func TestFloodHurtsOnlyItsSender(t *testing.T) {
	b := newBench(t, "flood", "quiet")
	junk := make([]byte, protocol.PieceSize)
	for range 2 * maxReply / len(junk) {
		b.enqueue("flood", junk)
	}
	b.enqueue("quiet", b.seal("quiet", b.final("quiet", `{"outcome":"ok"}`)))
	got := map[string]protocol.Outcome{}
	for range 2 {
		r := (<-b.events).Result
		got[r.Identity] = r.Outcome
	}
	if got["flood"] != protocol.Silent || got["quiet"] != protocol.OK {
		t.Errorf("got %v", got)
	}
}

func TestSkewIsNamedWithItsSize(t *testing.T) {
	now := time.Now()
	for offset, want := range map[time.Duration]string{95 * time.Second: "1m35s ahead of", -time.Hour: "1h0m0s behind"} {
		if got := skew(protocol.At(now.Add(offset)), now); !strings.Contains(
			got, "clock skew: the node's clock is "+want,
		) {
			t.Errorf("%v: %q", offset, got)
		}
	}
	if got := skew(protocol.At(now), now); got != "" {
		t.Errorf("a request that was merely late: %q", got)
	}
}

func TestSpoolOverflowsToDisk(t *testing.T) {
	var s spool
	defer s.close()
	var held []spooled
	for i := range 20 {
		held = append(held, s.put(bytes.Repeat([]byte{byte(i)}, 1<<20)))
	}
	if s.memory > spoolMemory {
		t.Errorf("%d bytes are in memory", s.memory)
	}
	for i, h := range held {
		if data, err := s.take(h); err != nil || !bytes.Equal(data, bytes.Repeat([]byte{byte(i)}, 1<<20)) {
			t.Fatalf("entry %d came back changed: %v", i, err)
		}
	}
}
