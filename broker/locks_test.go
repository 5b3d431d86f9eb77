package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func TestOneRunHoldsALock(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c := r.caller("op")
	var (
		winner  atomic.Pointer[protocol.Lock]
		running sync.WaitGroup
	)
	for i := range 10 {
		running.Go(func() {
			claim := protocol.Lock{Name: "nightly.run", Token: protocol.NewID(), Holder: fmt.Sprint("run ", i)}
			if state, err := bus.Ask(t.Context(), c, protocol.OpLock, claim); err != nil ||
				state.Acquired && winner.Swap(&claim) != nil {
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

func TestAFenceIsUselessOnceItsLockHasPassedOn(t *testing.T) {
	t.Parallel()
	c := newTestBroker(t).caller("op")
	first := protocol.Lock{Name: "deploy", Token: protocol.NewID()}
	second := protocol.Lock{Name: "deploy", Token: protocol.NewID()}
	first.Fence = ask(t, c, protocol.OpLock, first).Fence
	reservation := protocol.LockReservation{Nodes: []string{"a", "b"}, LockHold: protocol.LockHold{
		LockRef: protocol.LockRef{Name: first.Name, Fence: first.Fence}, Call: protocol.NewID(), For: 60_000,
	}}
	ask(t, c, protocol.OpLockReserve, reservation)
	ask(t, c, protocol.OpUnlock, first)
	if state := ask(t, c, protocol.OpLock, second); state.Acquired || state.Running != 2 || state.Fence != "" {
		t.Errorf("with two holds, got %+v", state)
	}

	withdrawal := reservation
	withdrawal.For = 0
	ask(t, c, protocol.OpLockReserve, withdrawal)
	if !ask(t, c, protocol.OpLock, second).Acquired {
		t.Error("the lock is not free")
	}
	ask(t, c, protocol.OpUnlock, second)
	if ask(t, c, protocol.OpLock, first).Acquired {
		t.Error("a late renewal took the lock back")
	}
	refused(t, c, protocol.OpLockReserve, reservation, "passed to another run")
}

func TestANodeThatMayBeReconnectingKeepsItsHold(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	r.node("a", "")
	c, lock := r.caller("admin"), protocol.Lock{Name: "deploy", Token: protocol.NewID()}
	ask(t, c, protocol.OpLockReserve, protocol.LockReservation{Nodes: []string{"a"}, LockHold: protocol.LockHold{
		LockRef: protocol.LockRef{Name: lock.Name, Fence: ask(t, c, protocol.OpLock, lock).Fence},
		Call:    protocol.NewID(), For: 600_000,
	}})
	r.restart()
	c, free := r.caller("admin"), protocol.LockFree{Name: lock.Name, Nodes: []string{"a"}}
	refused(t, c, protocol.OpLockFree, free, "busy a may be about to reconnect")
	free.Force = true
	equal(t, fmt.Sprint(ask(t, c, protocol.OpLockFree, free).Freed), "[a]")
}
