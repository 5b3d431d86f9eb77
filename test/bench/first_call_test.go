//go:build linux

package bench_test

import (
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// operators returns the users of a lab that measures first calls. The first is its administrator.
func operators() []string { return []string{"operator", "second", "third", "fourth", "fifth"} }

func userFlags(users []string) (flags []string) {
	for _, user := range users {
		flags = append(flags, "--user", user)
	}
	return flags
}

// firstCalls times the first call of each operator, in a fleet that has had no call. Each operator
// has yet to verify the nodes' certificates, and each node has yet to verify the operator's.
func firstCalls(b *testing.B, f *fleettest.Fleet) (times []time.Duration) {
	defer func(user string) { f.User = user }(f.User)
	for _, f.User = range operators() {
		time.Sleep(200 * time.Millisecond)
		times = append(times, timed(b, ping(f)()))
	}
	return times
}
