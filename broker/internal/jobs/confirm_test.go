package jobs

import (
	"testing"
	"time"
)

func TestOnlyARecordThatWasStoredInTimeIsPrompt(t *testing.T) {
	stored := time.Now()
	for _, c := range []struct {
		name            string
		asked, received time.Duration // How long before it was stored.
		want            bool
	}{
		{"a distant client", 100 * time.Millisecond, 10 * time.Millisecond, true},
		{"a clock that is a little ahead", -time.Second, 0, true},
		{"a question that was held up", 3 * time.Second, 0, false},
		{"a slow store, and a clock that is as far ahead", 0, 3 * time.Second, false},
		{"a clock that is far ahead", -20 * time.Second, 0, false},
	} {
		if got := isPrompt(stored.Add(-c.asked), stored.Add(-c.received), stored); got != c.want {
			t.Errorf("%s: %v", c.name, got)
		}
	}
}
