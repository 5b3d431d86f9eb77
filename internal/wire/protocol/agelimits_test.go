package protocol

import (
	"strings"
	"testing"
	"time"
)

func TestQueueDeadline(t *testing.T) {
	const day = 24 * time.Hour
	issued := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		limits     AgeLimits
		life, want time.Duration
		text       string
	}{
		{AgeLimits{Declared: true, MaxQueue: 7 * day}, 30 * day, 7 * day, "until 2030-01-08 00:00:00 UTC, which"},
		{AgeLimits{Declared: true, MaxQueue: 40 * day}, 30 * day, 30 * day, "until 2030-01-31"},
		{AgeLimits{}, 30 * day, 30 * day, "until 2030-01-08 00:00:00 UTC if the node has the default"},
		{AgeLimits{}, day, day, "until 2030-01-02 00:00:00 UTC, unless"},
	} {
		deadline, text := c.limits.QueueDeadline(issued, issued.Add(c.life))
		if deadline.Sub(issued) != c.want || !strings.HasPrefix(text, c.text) {
			t.Errorf("%+v for %v: got %v and %q", c.limits, c.life, deadline, text)
		}
	}
}
