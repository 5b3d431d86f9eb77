package caller

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func TestTheRefusalOfAForgottenRequestsCopyIsNotItsOutcome(t *testing.T) {
	for _, c := range []struct {
		resent bool
		suffix string
		want   protocol.Outcome
	}{
		{false, protocol.MayHaveRunBefore, protocol.Failed},
		{true, "", protocol.Failed},
		{true, protocol.MayHaveRunBefore, protocol.Silent},
	} {
		b := newBench(t, "a")
		if c.resent {
			b.noteResend("a")
		}
		refusal := fmt.Sprintf(`{"outcome":"failed","status":5,"clock":1,"message":%q}`, "expired"+c.suffix)
		b.enqueue("a", b.seal("a", b.final("a", refusal)))
		if got := b.outcome("a"); got.Outcome != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestResendsCannotHoldACallForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ttl, timeout = time.Minute, 10 * time.Second
		c := newCollector(t.Context(), named(""), protocol.Digest{}, timeout, false)
		start, targets := time.Now(), []protocol.Target{node("a")}
		c.expect(&dispatch{targets: targets, expires: start.Add(ttl)})
		c.sent(targets)
		for c.overdue(time.Now()) == nil && time.Since(start) < time.Hour {
			c.noteResend("a")
			time.Sleep(time.Second)
		}
		if took := time.Since(start); took < ttl || took > ttl+timeout+maxRepeats*repeatTimeout {
			t.Errorf("a node that kept reconnecting was overdue after %v", took)
		}
	})
}

func TestOnlyNewSignsOfAResultExtendItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.timeout = time.Second
		b.sent([]protocol.Target{node("a")})
		overdueAfter := func(signer string, kind protocol.FrameKind, seq uint32) bool {
			f := protocol.Frame{Answers: b.call, From: node("a"), Kind: kind, Seq: seq}
			if kind == protocol.FramePiece {
				f.Data = make([]byte, protocol.PieceSize)
			}
			b.enqueue("a", b.seal(signer, f))
			time.Sleep(pieceTimeout * 3 / 4)
			return b.overdue(time.Now()) != nil
		}
		got := []bool{
			overdueAfter("a", protocol.FrameNotice, 0), overdueAfter("a", protocol.FrameNotice, 0),
			overdueAfter("a", protocol.FramePiece, 0), overdueAfter("a", protocol.FramePiece, 0),
			overdueAfter("b", protocol.FramePiece, 1), overdueAfter("a", protocol.FramePiece, 1),
		}
		if want := []bool{false, true, false, true, true, false}; !slices.Equal(got, want) {
			t.Errorf("overdue after each frame: %v, want %v", got, want)
		}
	})
}

func TestAResultThatLacksAPieceIsAskedForAgain(t *testing.T) {
	b := newBench(t, "a")
	f := b.final("a", `{"outcome":"ok","pieces":1}`)
	f.Seq = 1
	for range 2 * maxRepeats {
		b.enqueue("a", b.seal("a", f))
	}
	if got := b.outcome("a"); !strings.Contains(got.Message, errPieceLost.Error()) {
		t.Errorf("got %+v", got)
	}
	if asked := b.takeIncomplete(); len(asked) != maxRepeats {
		t.Errorf("it was asked for %d times, want %d", len(asked), maxRepeats)
	}
}

func TestTheWaitForAReturningFleetIsBounded(t *testing.T) {
	for name, c := range map[string]struct{ progressFor, want time.Duration }{
		"a broker that reports no progress": {0, returnStall},
		"a slow fleet":                      {time.Minute, time.Minute + returnStall},
		"a broker that invents progress":    {time.Hour, maxReturnWait},
	} {
		synctest.Test(t, func(t *testing.T) {
			var wait returnWait
			start := time.Now()
			for wait.continues(uint64(min(time.Since(start), c.progressFor))) {
				time.Sleep(time.Second)
			}
			if took := time.Since(start); took != c.want {
				t.Errorf("%s: waited for %v, want %v", name, took, c.want)
			}
		})
	}
}
