//go:build linux

package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

// BenchmarkPlaybook compares a playbook with the same calls made by separate commands.
// The two take turns, so that a change in the machine's load affects both.
func BenchmarkPlaybook(b *testing.B) {
	const steps, rounds = 10, 3
	f, _ := startLab(b, 1000)
	book := filepath.Join(b.TempDir(), "book.yaml")
	f.Append(book, "nodes: {fleet: {facts: picked=/./}}", "steps:")
	for i := range steps {
		f.Append(book, fmt.Sprintf("  - {name: step%d, nodes: fleet, action: rpcutil.ping}", i))
	}
	call := ping(f, "-F", "picked=/./")
	timed(b, call()) // An operator's first call verifies every node's certificate.

	var playbooks, calls [rounds]time.Duration
	for round := range rounds {
		playbooks[round] = timed(b, f.Command("mco", "playbook", "run", book, "--json", "-q"))
		for range steps {
			calls[round] += timed(b, call())
		}
	}
	atMost(b, "a playbook of ten steps on 1000 lab nodes", median(playbooks[:]), "ten calls", median(calls[:]), 1.5)
}
