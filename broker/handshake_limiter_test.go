package broker

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestHandshakeLimiterAdmitsAFewAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newStartGate()
		limiter := newHandshakeLimiter(gate)
		capacity := cap(limiter.slots)
		var admitted atomic.Int64
		active := make(chan net.Addr, 3*capacity)
		for port := range 3 * capacity {
			go func() {
				if remote := (&net.TCPAddr{Port: port}); limiter.acquire(remote) == nil {
					admitted.Add(1)
					active <- remote
				}
			}()
		}
		expect := func(when string, want int) {
			synctest.Wait()
			if int(admitted.Load()) != want {
				t.Errorf("%s: %d have entered, want %d", when, admitted.Load(), want)
			}
		}
		expect("before the broker is ready", 0)
		gate.open()
		expect("at first", capacity)
		limiter.release(<-active)
		expect("once one slot is released", capacity+1)
		time.Sleep(2 * slotTimeout)
		expect("once the slots of slow handshakes have timed out", 3*capacity)
	})
}

func TestSheddingEndsAWaitingHandshakeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, began := newStartGate(), time.Now()
		time.AfterFunc(time.Second, gate.shed)
		err := newHandshakeLimiter(gate).acquire(&net.TCPAddr{})
		if waited := time.Since(began); !errors.Is(err, errShed) || waited != time.Second {
			t.Errorf("after %v: %v", waited, err)
		}
	})
}
