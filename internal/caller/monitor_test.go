package caller

import (
	"testing"
	"time"
)

func TestPollsSlowDownOnlyForThousandsOfTargets(t *testing.T) {
	for named, want := range map[int]time.Duration{
		0:         pollInterval,
		5000:      pollInterval,
		10_000:    500 * time.Millisecond,
		30_000:    1500 * time.Millisecond,
		1_000_000: 2 * time.Second,
	} {
		got := pauseAfter(named)
		if got != want {
			t.Errorf("after a poll that named %d targets, the pause is %v; want %v", named, got, want)
		}
		if 2*got > nodeGrace {
			t.Errorf("with %d targets, one that disconnects is not looked for twice within its grace", named)
		}
	}
}
