package broker

import (
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTurnstileAdmitsAFewAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ready := make(chan struct{})
		gate := newTurnstile(ready)
		room := cap(gate.slots)
		var entered atomic.Int64
		inside := make(chan net.Addr, 3*room)
		for port := range 3 * room {
			go func() {
				if remote := (&net.TCPAddr{Port: port}); gate.enter(remote) == nil {
					entered.Add(1)
					inside <- remote
				}
			}()
		}
		expect := func(when string, want int) {
			if synctest.Wait(); int(entered.Load()) != want {
				t.Errorf("%s: %d have entered, want %d", when, entered.Load(), want)
			}
		}
		expect("before the broker is ready", 0)
		close(ready)
		expect("at first", room)
		gate.leave(<-inside)
		expect("once one is through", room+1)
		time.Sleep(2 * longestTurn)
		expect("once the turns of those that dawdle are over", 3*room)
	})
}
