//go:build chaos && linux

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/testkit/fleettest"
)

// atOnce is how many planned calls run at a time. Most of them are waiting, not computing.
const atOnce = 32

// A workload makes calls on a site, and collects them.
type workload struct {
	*site
	ctx     context.Context
	running sync.WaitGroup
	extras  int // How many calls the faults have made.

	mu    sync.Mutex
	ended []*call
}

// runWorkload makes the calls, with the faults spread evenly over them. It returns every call that
// was made, and how often each kind of fault was injected.
func (s *site) runWorkload(calls, faults int) ([]*call, map[string]int) {
	ctx, cancel := context.WithCancel(s.t.Context())
	w := &workload{site: s, ctx: ctx}
	defer w.running.Wait()
	defer cancel()
	work, taken := make(chan *call, calls), make(chan struct{}, calls)
	finish := sync.OnceFunc(func() { close(work) })
	defer finish()
	for range atOnce {
		w.running.Go(func() {
			for c := range work {
				taken <- struct{}{}
				w.run(c)
			}
		})
	}

	in := &injector{workload: w, random: rand.New(rand.NewPCG(*seed, 1<<63)), counts: map[string]int{}}
	repeater := s.newRepeater()
	defer repeater.link.Close()
	rounds, planned, started := max(faults, 12), 0, 0
	for round := range rounds {
		first := planned
		for ; planned < (round+1)*calls/rounds; planned++ {
			work <- plan(*seed, planned, s.Names)
		}
		// The fault begins while the first of the round's calls are under way.
		for ; started < first+(planned-first)/4; started++ {
			<-taken
		}
		if round < faults {
			in.inject(round)
		}
		repeater.replay(round)
	}
	finish()
	w.running.Wait()
	s.t.Logf("faults: %v; %d requests were delivered repeatedly", in.counts, len(repeater.sent))
	if len(repeater.sent) == 0 {
		s.t.Error("no request was delivered repeatedly")
	}
	return w.ended, in.counts
}

// startExtra starts a call for a fault. The channel is closed when the call has ended.
func (w *workload) startExtra(define func(*call)) <-chan struct{} {
	w.extras++
	c, ended := &call{name: fmt.Sprint("call-extra-", w.extras)}, make(chan struct{})
	define(c)
	w.running.Go(func() {
		defer close(ended)
		w.run(c)
	})
	return ended
}

// run makes a call, and sends it its signal.
func (w *workload) run(c *call) {
	if c.signal == 0 {
		w.collect(c, nil)
		return
	}
	w.collect(c, func(mco *os.Process) {
		time.Sleep(time.Duration(c.signalDelay) * time.Millisecond)
		_ = mco.Signal(c.signal) // It may have ended.
		if c.signal == syscall.SIGSTOP {
			w.takeLock(c, mco)
		}
	})
}

func (w *workload) collect(c *call, onFirstResult func(*os.Process)) {
	if w.ctx.Err() != nil {
		return // The test has failed.
	}
	if c.isProposal() {
		w.runProposal(w.ctx, c)
	} else {
		w.execute(c, onFirstResult)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = append(w.ended, c)
}

// takeLock starts rivals until one gets the lock of a frozen holder. The holder resumes while that
// rival is at work, and must then start nothing.
func (w *workload) takeLock(holder *call, mco *os.Process) {
	resume := func(*os.Process) { _ = mco.Signal(syscall.SIGCONT) } // It may have ended.
	defer resume(nil)
	deadline := time.Now().Add(fleettest.Patience)
	for try := 0; time.Now().Before(deadline) && retry.Sleep(w.ctx, 3*time.Second); try++ {
		c := &call{name: fmt.Sprint(holder.name, "-rival-", try), kind: rival}
		c.asRPC("slow", holder.targets[:3], "--batch", "1", "--batch-sleep", "0")
		c.underLock(holder.lock)
		w.collect(c, resume)
		if len(c.said) > 0 {
			return
		}
	}
}
