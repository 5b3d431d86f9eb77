//go:build chaos && linux

package chaos_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// A usage is what a daemon holds. heapKB counts only the objects that survive a
// garbage collection.
type usage struct{ goroutines, files, heapKB int }

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d open files, %d KB of live heap", u.goroutines, u.files, u.heapKB)
}

func (u usage) within(limit usage) bool {
	return u.goroutines <= limit.goroutines && u.files <= limit.files && u.heapKB <= limit.heapKB
}

// scrape returns a function that looks up a metric in one reading of a daemon's /metrics.
func (s *site) scrape(daemon string) (metric func(name string) int) {
	text := s.monitors[daemon].Get("/metrics")
	return func(name string) int {
		_, rest, found := strings.Cut(text, "\n"+name+" ")
		if !found {
			s.t.Fatalf("the %s has no metric %s", daemon, name)
		}
		number, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(number, 64)
		fleettest.Check(s.t, err)
		return int(value)
	}
}

// measure reads a daemon's metrics again and again, until the garbage that this
// makes has caused three collections. That many also empty every sync.Pool. The
// smallest heap among the readings is the one just after a collection.
func (s *site) measure(daemon string) usage {
	const collections = "go_gc_duration_seconds_count"
	metric := s.scrape(daemon)
	enough, heap := metric(collections)+3, math.MaxInt
	deadline := time.Now().Add(fleettest.Patience)
	for metric(collections) < enough {
		if time.Now().After(deadline) {
			s.t.Fatalf("the %s does not collect garbage", daemon)
		}
		metric = s.scrape(daemon)
		heap = min(heap, metric("go_memstats_heap_alloc_bytes"))
	}
	return usage{goroutines: metric("go_goroutines"), files: metric("process_open_fds"), heapKB: heap / 1000}
}

// measureAll measures the daemons that no fault kills.
func (s *site) measureAll() map[string]usage {
	usages := map[string]usage{}
	for daemon := range s.monitors {
		usages[daemon] = s.measure(daemon)
	}
	return usages
}

// expectNoLeaks waits until those daemons are back near their usage at the start,
// which takes until their caches have expired. A node keeps its answers for two minutes.
//
// The limits allow for what differs between two quiet moments, such as which
// broker has the nodes and leads the store. The heap may also grow with the calls:
// a node remembers each request until it expires, and a broker indexes each job.
func (s *site) expectNoLeaks(start map[string]usage, calls int) {
	heapGrowthKB := map[string]int{"node": 1000 + calls/4, "broker": 8000 + 2*calls}
	for daemon, before := range start {
		limit := usage{
			goroutines: before.goroutines*3/2 + 5,
			files:      before.files*3/2 + 5,
			heapKB:     before.heapKB + heapGrowthKB[daemon],
		}
		s.t.Logf("the %s began with %v, and may end with %v", daemon, before, limit)
		var now usage
		waitUpTo(2*time.Minute+fleettest.Patience, func() bool {
			now = s.measure(daemon)
			return now.within(limit)
		})
		s.t.Logf("the %s has %v", daemon, now)
		if !now.within(limit) {
			s.t.Errorf("the %s has not returned within its limits", daemon)
		}
	}
}
