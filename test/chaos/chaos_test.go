//go:build chaos && linux

// Package chaos_test runs a seeded workload on real processes while it injects
// faults. It then checks that the actions' marks, the audit logs, the job records and
// mco's output agree. `make chaos` runs it.
package chaos_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed of the workload and the faults")
	callCount  = flag.Int("calls", 600, "how many calls to make")
	faultCount = flag.Int("faults", 22, "how many faults to spread over them")
	keepDir    = flag.String("keep", "", "a directory for the calls, marks and logs of the run")
)

func TestChaos(t *testing.T) {
	s := newSite(t, filepath.Join(fleettest.Bin(t), "mcod"), *callCount)
	var calls []*call
	if *keepDir != "" {
		defer func() { s.keep(*keepDir, calls) }()
	}
	s.start()
	s.MCO("rpc", "mark", "quick", "tag=call-warm-up", "--all").Expect(0)
	before := s.measureAll()

	began := time.Now()
	finishPushing := s.startPushing()
	calls, injected := s.runWorkload(*callCount, *faultCount)
	t.Logf("seed %d: %d calls in %v", *seed, len(calls), time.Since(began).Round(time.Second))
	finishPushing()
	s.awaitReady()
	fleettest.Eventually(t, "the nodes have delivered every result", func() bool {
		open, err := filepath.Glob(s.NodeFile("*", "state", "requests", "*.open"))
		return err == nil && len(open) == 0
	})

	e := s.gather(calls)
	outcomes, codes := map[client.Outcome]int{}, map[int]int{}
	for _, c := range calls {
		if c.isProposal() {
			continue // It is not a run of mco.
		}
		codes[c.code]++
		for _, said := range c.said {
			outcomes[said.outcome]++
		}
	}
	t.Logf("after %v: exit codes %v; outcomes %v; %d marks; %d job records",
		time.Since(began).Round(time.Second), codes, outcomes, len(e.marks), len(e.records))
	if codes[0] < *callCount/5 {
		t.Error("too few calls succeeded to prove anything")
	}
	counts := countTrials(calls, injected, e)
	t.Log(counts)
	for _, gap := range findGaps(counts) {
		t.Error("the run never had " + gap)
	}
	reportViolations(t, findViolations(calls, e))
	s.expectNoLeaks(before, len(calls))
}

// reportViolations shows the first few violations of each rule.
func reportViolations(t *testing.T, violations []string) {
	byRule := map[string]int{}
	for _, v := range violations {
		rule, _, _ := strings.Cut(v, ":")
		byRule[rule]++
		if byRule[rule] <= 10 {
			t.Error(v)
		}
	}
	t.Logf("%d violations %v", len(violations), byRule)
}

// keep saves what is needed to trace a violation.
func (s *site) keep(dir string, calls []*call) {
	fleettest.Check(s.t, os.MkdirAll(dir, 0o755))
	save := func(name, text string) {
		fleettest.Check(s.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var list strings.Builder
	for _, c := range calls {
		fmt.Fprintln(&list, c)
	}
	save("calls", list.String())
	save("marks", fleettest.Read(s.t, s.marksFile()))
	for _, node := range s.Names {
		save(node+".audit", fleettest.Read(s.t, s.NodeFile(node, "state", "audit.log")))
	}
	for name, starts := range s.starts {
		var log strings.Builder
		for _, p := range starts {
			log.WriteString(p.Stdout() + p.Stderr())
		}
		save(name+".log", log.String())
	}
}

// The nodes here are built without their replay protection.
func TestCheckerCatchesNodesThatReplay(t *testing.T) {
	dir := fleettest.BuildPatched(t, []fleettest.Patch{{
		File: "internal/node/journal/journal.go", Old: "if _, ok := j.seen[key]; ok {", New: "if false {",
	}}, "mcod")
	s := newSite(t, filepath.Join(dir, "mcod"), 0)
	s.start()
	repeater, round := s.newRepeater(), 0
	fleettest.Eventually(t, "the checker finds a request that ran twice", func() bool {
		repeater.replay(round)
		round++
		e := evidence{marks: s.readMarks()}
		return slices.ContainsFunc(findViolations(nil, e), func(v string) bool { return strings.HasPrefix(v, "ran twice") })
	})
}
