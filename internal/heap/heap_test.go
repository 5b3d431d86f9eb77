package heap

import (
	"testing"
	"time"
)

func TestDue(t *testing.T) {
	const mb = 1 << 20
	for name, c := range map[string]struct {
		live, lately, untrimmed uint64
		since                   time.Duration
		want                    bool
	}{
		"during a call":            {500 * mb, 20 * mb, 100 * mb, time.Second, false},
		"in a long call":           {500 * mb, 20 * mb, 100 * mb, time.Hour, false},
		"a while later":            {10 * mb, 0, 0, 2 * time.Minute, true},
		"after it":                 {500 * mb, mb, 100 * mb, time.Second, true},
		"at rest":                  {500 * mb, mb, 10 * mb, time.Second, false},
		"a small broker, mostly":   {10 * mb, 0, 2 * mb, time.Second, false},
		"a small one, after a put": {10 * mb, 0, 100 * mb, time.Second, true},
	} {
		if got := due(c.live, c.lately, c.untrimmed, c.since); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
