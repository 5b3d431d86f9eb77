//go:build chaos && linux

package chaos_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// A fault breaks one part of the site, and returns the function that repairs it.
type fault struct {
	name  string
	begin func(*site, *rand.Rand) (repair func())
}

func (s *site) anyNode(r *rand.Rand) string { return s.Names[r.IntN(len(s.Names))] }

func (s *site) killableNode(r *rand.Rand) string { return s.Names[1+r.IntN(len(s.Names)-1)] }

func (s *site) anyLink(r *rand.Rand) *link {
	if r.IntN(4) == 0 {
		return s.links[control]
	}
	return s.links[s.anyNode(r)]
}

func freeze(p *fleettest.Process) (resume func()) {
	p.Signal(syscall.SIGSTOP)
	return func() { p.Signal(syscall.SIGCONT) }
}

func faults() []fault {
	return []fault{
		{"node killed", func(s *site, r *rand.Rand) func() {
			node := s.killableNode(r)
			s.Nodes[node].Kill()
			return func() { s.startNode(node) }
		}},
		{"node frozen", func(s *site, r *rand.Rand) func() { return freeze(s.Nodes[s.anyNode(r)]) }},
		{"broker killed", func(s *site, r *rand.Rand) func() {
			i := 1 + r.IntN(2)
			s.brokers[i].Kill()
			return func() { s.startBroker(i) }
		}},
		{"broker frozen", func(s *site, r *rand.Rand) func() { return freeze(s.brokers[r.IntN(3)]) }},
		{"link cut", func(s *site, r *rand.Rand) func() {
			l := s.anyLink(r)
			l.setCut(true)
			return func() { l.setCut(false) }
		}},
		{"link stalled", func(s *site, r *rand.Rand) func() {
			l := s.anyLink(r)
			l.flow.Lock()
			return l.flow.Unlock
		}},
		{"state disk full", func(s *site, _ *rand.Rand) func() {
			filler := s.NodeFile(smallDiskNode, "state", "filler")
			if err := os.WriteFile(filler, make([]byte, 64<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				s.t.Errorf("the disk did not fill: %v", err)
			}
			return func() { fleettest.Check(s.t, os.Remove(filler)) }
		}},
	}
}

// inject runs the nth fault. The kinds come in turn. A fault lasts up to 6 s, which
// exceeds a call's timeout and the time that brokers wait for a silent member.
func (s *site) inject(n int, r *rand.Rand) (name string) {
	f := faults()[n%len(faults())]
	repair := f.begin(s, r)
	length := time.Duration(r.Int64N(int64(time.Second)))
	if r.IntN(4) == 0 {
		length *= 6
	}
	time.Sleep(length)
	repair()
	for _, p := range s.processes() {
		if !p.Running() {
			s.t.Fatalf("after %q a daemon has died: %v", f.name, p.Wait())
		}
	}
	return f.name
}

func (s *site) processes() []*fleettest.Process {
	all := append([]*fleettest.Process{}, s.brokers[:]...)
	for _, node := range s.Names {
		all = append(all, s.Nodes[node])
	}
	return all
}
