package bus

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/base/retry"
)

func TestKeepAlive(t *testing.T) {
	const span = 100 * time.Second
	for name, c := range map[string]struct {
		// The server sends something at each multiple of every, up to until.
		every, until time.Duration
		answers      bool
		pings        int
		lost         time.Duration
	}{
		"a broker that pings":        {every: 12 * time.Second, until: span},
		"a quiet server":             {every: time.Hour, answers: true, pings: 6},
		"one that freezes":           {every: 12 * time.Second, until: 30 * time.Second, pings: 1, lost: 24*time.Second + idleTimeout + answerTimeout},
		"one whose pongs are behind": {every: 22 * time.Second, until: span, pings: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), span)
			defer cancel()
			start, pings, ponged := time.Now(), 0, time.Duration(0)
			idleTime := func() time.Duration {
				now := time.Since(start)
				return now - max(min(now, c.until).Truncate(c.every), ponged)
			}
			err := keepAlive(ctx, idleTimeout, idleTime, func(ctx context.Context) error {
				pings++
				if c.answers {
					ponged = time.Since(start)
					return nil
				}
				retry.Sleep(ctx, answerTimeout)
				return errors.New("no pong")
			})
			var lost time.Duration
			if err != nil {
				lost = time.Since(start)
			}
			if pings != c.pings || lost != c.lost {
				t.Errorf("%s: %d pings, and lost after %v", name, pings, lost)
			}
		})
	}
}
