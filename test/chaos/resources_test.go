//go:build chaos && linux

package chaos_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"example.org/muster/internal/testkit/fleettest"
)

// A usage is what a daemon holds.
type usage struct{ goroutines, files, megabytes int }

func (s *site) megabytes(p *fleettest.Process) (kb int) {
	_, rest, _ := strings.Cut(fleettest.Read(s.t, fmt.Sprintf("/proc/%d/status", p.PID())), "RssAnon:")
	_, err := fmt.Sscan(rest, &kb)
	fleettest.Check(s.t, err)
	return kb >> 10
}

// survivors are the daemons that no fault kills.
func (s *site) survivors() map[string]*fleettest.Process {
	return map[string]*fleettest.Process{"node": s.Nodes[survivor], "broker": s.brokers[0]}
}

// weigh measures the survivors. That ends them: the goroutines are counted in
// the dump that SIGQUIT causes.
func (s *site) weigh() map[string]usage {
	usages := map[string]usage{}
	for name, p := range s.survivors() {
		files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
		fleettest.Check(s.t, err)
		u := usage{files: len(files), megabytes: s.megabytes(p)}
		p.Signal(syscall.SIGQUIT)
		if u.goroutines = strings.Count(p.Wait().Stderr, "\ngoroutine "); u.goroutines == 0 {
			s.t.Fatalf("the %s left no dump", name)
		}
		usages[name] = u
	}
	return usages
}

// expectFlat allows for what differs between two quiet moments, such as which
// broker has the nodes and leads the store, and which files it has open. A broker
// in use also has buffers for the store's blocks, and an index of each job's keys.
func (s *site) expectFlat(start map[string]usage, calls int) {
	const kbForEachJob = 2
	allowed := map[string]int{"node": 12, "broker": 40 + calls*kbForEachJob>>10}
	for name, p := range s.survivors() {
		most := start[name].megabytes + allowed[name]
		s.t.Logf("the %s has %d MB, just after the checker has read every job", name, s.megabytes(p))
		fleettest.Eventually(s.t, fmt.Sprintf("the %s rests at %d MB or less", name, most), func() bool { return s.megabytes(p) <= most })
	}
	for name, u := range s.weigh() {
		s.t.Logf("%s: goroutines %d to %d, open files %d to %d, memory %d to %d MB",
			name, start[name].goroutines, u.goroutines, start[name].files, u.files, start[name].megabytes, u.megabytes)
		if u.goroutines > start[name].goroutines*3/2+5 || u.files > start[name].files*3/2+5 {
			s.t.Errorf("the %s's use of resources has grown", name)
		}
	}
}
