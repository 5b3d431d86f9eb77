//go:build unix

package delivery_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// A whole command starts with three round trips: TCP's handshake, that of TLS, and the login.
func TestCommandsMakeNoMoreRoundTripsThanTheyNeed(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "3", "--agents", "filemgr")
	file := filepath.Join(t.TempDir(), "touched")
	touch := func(flags ...string) []string {
		return slices.Concat([]string{"rpc", "filemgr", "touch", "file=" + file, "--all", "--json"}, flags)
	}
	playbook := func(nodes string) []string {
		step := fmt.Sprintf("nodes: %s, action: filemgr.touch, inputs: {file: %q}", nodes, file)
		return []string{"playbook", "run", f.Playbook(2, step)}
	}
	link := f.LinkedUser("distant")
	link.DelayHandshakes()
	f.User = "distant"
	for _, c := range []struct {
		name string
		args []string
		want int
	}{
		{"a read-only call", []string{"rpc", "rpcutil", "ping"}, 6},
		{"a changing call", touch(), 7},
		{"a changing call under a lock", touch("--lock", "deploy"), 7},
		{"three batches", touch("--batch", "1", "--batch-sleep", "0"), 6 + 3*2},
		{"two steps on a set", playbook("fleet"), 10 + 2*3},
		{"two steps that each select", playbook("{all: true}"), 7 + 2*3},
		{"two steps that each select by a filter", playbook("{identities: [/./]}"), 7 + 2*4},
	} {
		// A slow machine can add to the count, and nothing can take from it. Each try has another
		// delay, so that it meets mco's periodic questions at other moments.
		count := math.MaxInt
		for try := 0; try < 40 && count > c.want; try++ {
			link.SetDelay(time.Duration(50+20*(try%8)) * time.Millisecond)
			f.MCO(c.args...).Expect(0)
			count = min(count, link.RoundTrips())
		}
		if count != c.want {
			t.Fatalf("%s makes %d round trips, want %d", c.name, count, c.want)
		}
	}
}
