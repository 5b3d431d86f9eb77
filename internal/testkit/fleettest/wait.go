package fleettest

import (
	"testing"
	"time"

	"example.org/muster/internal/base/retry"
)

// Patience is how long a test waits for anything. It is long enough for a busy
// machine, and a passing test waits much less.
const Patience = 90 * time.Second

// Eventually waits until condition holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !eventually(condition) {
		t.Fatalf("timed out after %v waiting until %s", Patience, what)
	}
}

func eventually(condition func() bool) bool {
	deadline := time.Now().Add(Patience)
	backoff := retry.NewBackoff(5*time.Millisecond, 200*time.Millisecond)
	for !condition() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(backoff.Next())
	}
	return true
}
