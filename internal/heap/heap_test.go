package heap

import "testing"

func TestDue(t *testing.T) {
	const mb = 1 << 20
	for name, c := range map[string]struct {
		live, lately, untrimmed uint64
		want                    bool
	}{
		"during a call":            {500 * mb, 20 * mb, 100 * mb, false},
		"after it":                 {500 * mb, mb, 100 * mb, true},
		"at rest":                  {500 * mb, mb, 10 * mb, false},
		"a small broker, mostly":   {10 * mb, 0, 2 * mb, false},
		"a small one, after a put": {10 * mb, 0, 100 * mb, true},
	} {
		if got := due(c.live, c.lately, c.untrimmed); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
