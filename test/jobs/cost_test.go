//go:build unix

package jobs_test

import (
	"slices"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// BenchmarkRecord reports the median time of a call to 100 nodes that is
// recorded, over that of one that is not.
func BenchmarkRecord(b *testing.B) {
	f := fleettest.New(b, "--nodes", "100")
	lab := f.Command("mcod", "lab", "--dir", f.Dir, "--", "sh", "-c", "echo ready; exec cat")
	stdin, err := lab.StdinPipe()
	if err != nil {
		b.Fatal(err)
	}
	defer stdin.Close()
	fleettest.Start(b, lab).AwaitOutput("ready")
	c := f.Client()

	times := map[bool][]time.Duration{}
	for b.Loop() {
		for _, recorded := range []bool{true, false} {
			start := time.Now()
			summary, err := c.Call(b.Context(), client.Request{Agent: "rpcutil", Action: "ping", NoRecord: !recorded}, client.Observer{})
			if err != nil || summary.Counts[client.OK] != len(f.Names) {
				b.Fatal(summary, err)
			}
			times[recorded] = append(times[recorded], time.Since(start))
			time.Sleep(250 * time.Millisecond) // What the broker does afterwards must not slow the other kind.
		}
	}
	median := func(recorded bool) float64 {
		slices.Sort(times[recorded])
		return times[recorded][len(times[recorded])/2].Seconds()
	}
	b.ReportMetric(1000*median(true), "ms/recorded")
	b.ReportMetric(median(true)/median(false), "x-unrecorded")
}
