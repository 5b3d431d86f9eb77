//go:build linux

package bench_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// BenchmarkRestart compares a fleet's return with one TLS handshake for each node. Both rows have
// the baseline from before a core is kept busy.
func BenchmarkRestart(b *testing.B) {
	nodes := fleetSize(b, "MUSTER_RESTART_NODES", 10000, 10)
	f, _ := startLab(b, nodes)
	work := fmt.Sprintf("%d nodes back after a broker restart", nodes)
	baseline := handshakes(b, f)
	atMost(b, work, restart(b, f), "bare TLS handshakes", baseline, 1.5)

	// A node whose connection was short-lived would still be backing off.
	time.Sleep(5 * time.Second)
	busy := fleettest.Start(b, exec.Command("sh", "-c", "while :; do :; done"))
	defer busy.Kill()
	atMost(b, work+", a core busy", restart(b, f), "bare TLS handshakes", baseline, 3)
}

// restart times from the start of a new broker until mco finds every node.
func restart(b *testing.B, f *fleettest.Fleet) time.Duration {
	f.Broker.Stop().Expect(0)
	start := time.Now()
	f.StartBroker()
	fleettest.Eventually(b, "every node is back", func() bool {
		time.Sleep(500 * time.Millisecond) // Each listing takes processor time that the nodes need.
		out, _ := findAll(f).Output()      // It fails while there are none.
		return strings.Count(string(out), "\n") == len(f.Names)
	})
	return time.Since(start)
}
