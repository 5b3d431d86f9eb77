//go:build linux

package bench_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// BenchmarkInventory compares a table of three facts with the cheapest call to the same nodes.
func BenchmarkInventory(b *testing.B) {
	const nodes = 10000
	b.Run("1", func(b *testing.B) {
		f, _ := startLab(b, nodes)
		factsTable(b, f, "one broker")
	})
	b.Run("3", func(b *testing.B) {
		f := writeLab(b, nodes)
		startCluster(f)
		startNodes(b, f)
		factsTable(b, f, "three brokers")
	})
}

func factsTable(b *testing.B, f *fleettest.Fleet, brokers string) {
	table := func() *exec.Cmd {
		return f.Command("mco", "nodes", "--facts", "role,os.release.full,uptime_days", "--sort-by", "os.release.full")
	}
	fleettest.Eventually(b, "the table has every node's facts", func() bool {
		out, err := table().Output()
		text := string(out)
		allUp := strings.Contains(text, fmt.Sprintf("%d up, 0 down", len(f.Names)))
		return err == nil && allUp && !slices.Contains(strings.Fields(text), "-")
	})
	// The timed calls discard their output, so this one names the nodes that do not answer.
	check := f.Command("mco", "rpc", "rpcutil", "ping", "--only-errors", "--timeout", "60")
	if out, err := check.CombinedOutput(); err != nil {
		b.Fatalf("not every node answers a call: %v\n%.2000s", err, out)
	}
	call := sample(b, ping(f, "--timeout", "60"))
	took := sample(b, table)
	atMost(b, fmt.Sprintf("three facts of %d nodes, %s", len(f.Names), brokers), took, "one call", call, 1)
}
