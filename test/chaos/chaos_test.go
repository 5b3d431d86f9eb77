//go:build chaos && linux

// Package chaos_test runs a seeded workload on real processes while it injects
// faults. It then checks that the markers, the audit logs, the job records and mco's
// output agree. `make chaos` runs it.
package chaos_test

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed of the workload and the faults")
	callCount  = flag.Int("calls", 600, "how many calls to make")
	faultCount = flag.Int("faults", 21, "how many faults to spread over them")
)

const atOnce = 16

// runWorkload makes the calls, with the faults spread evenly over them.
func (s *site) runWorkload(calls, faults int) []*call {
	var (
		made    []*call
		workers sync.WaitGroup
		work    = make(chan *call, calls)
		taken   = make(chan struct{}, calls)
	)
	for range atOnce {
		workers.Go(func() {
			for c := range work {
				taken <- struct{}{}
				s.run(c)
			}
		})
	}
	defer workers.Wait()
	defer close(work)

	r := rand.New(rand.NewPCG(*seed, 0))
	repeater := s.newRepeater()
	counts := map[string]int{}
	defer repeater.link.Close()
	rounds := max(faults, 12)
	for round := range rounds {
		share := (round+1)*calls/rounds - len(made)
		for range share {
			made = append(made, s.plan(*seed, len(made)))
			work <- made[len(made)-1]
		}
		// The fault begins while the first of the round's calls are under way.
		for i := range share {
			<-taken
			if i == share/4 && round < faults {
				counts[s.inject(round, r)]++
			}
		}
		repeater.replay(round)
	}
	s.t.Logf("faults: %v; %d requests were delivered repeatedly", counts, len(repeater.sent))
	return made
}

func TestChaos(t *testing.T) {
	s := newSite(t, filepath.Join(fleettest.Bin(t), "mcod"))
	s.start()
	s.MCO("rpc", "mark", "quick", "tag=warm-up", "--all").Expect(0)
	before := s.measureAll()

	began := time.Now()
	calls := s.runWorkload(*callCount, *faultCount)
	t.Logf("seed %d: %d calls in %v", *seed, len(calls), time.Since(began).Round(time.Second))
	s.start()
	fleettest.Eventually(t, "the nodes have delivered every result", func() bool {
		open, err := filepath.Glob(s.NodeFile("*", "state", "requests", "*.open"))
		return err == nil && len(open) == 0
	})

	e := s.gather(calls)
	outcomes, codes := map[client.Outcome]int{}, map[int]int{}
	for _, c := range calls {
		codes[c.code]++
		for _, outcome := range c.outcomes {
			outcomes[outcome]++
		}
	}
	t.Logf("exit codes %v; outcomes %v; %d runs; %d job records", codes, outcomes, len(e.ran), len(e.records))
	if codes[0] < len(calls)/4 || outcomes[client.Denied] == 0 {
		t.Error("the workload did too little to prove anything")
	}
	violations := findViolations(calls, e)
	for _, v := range violations[:min(len(violations), 30)] {
		t.Error(v)
	}
	t.Logf("%d violations", len(violations))
	s.expectNoLeaks(before, len(calls))
}

// The nodes here are built without their replay protection.
func TestCheckerCatchesNodesThatReplay(t *testing.T) {
	dir := fleettest.BuildPatched(t, []fleettest.Patch{{
		File: "internal/node/journal/journal.go", Old: "if _, ok := j.seen[key]; ok {", New: "if false {",
	}}, "mcod")
	s := newSite(t, filepath.Join(dir, "mcod"))
	s.start()
	calls := s.runWorkload(48, 0)
	fleettest.Eventually(t, "the checker finds a request that ran twice", func() bool {
		return slices.ContainsFunc(findViolations(calls, s.gather(calls)), func(v string) bool { return strings.HasPrefix(v, "ran twice") })
	})
}
