package console

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestAFailedOrOldConfirmationAsksForAnotherReview(t *testing.T) {
	var c confirmations
	starts, held := 0, errors.New("the lock is held")
	start := func(context.Context) (string, error) {
		starts++
		return "/jobs/", held
	}
	failing, old := c.offer("", start), c.offer("", start)
	c.byKey[old].expires = time.Now().Add(-time.Second) // The machine has slept, so the timer has not fired.
	for i, try := range []struct {
		key  string
		want error
	}{{failing, held}, {failing, errStaleConfirmation}, {old, errStaleConfirmation}} {
		address, err := c.confirm(t.Context(), try.key, "")
		if address != "" || !errors.Is(err, try.want) || starts != 1 {
			t.Errorf("try %d gave %q and %v, after %d starts", i+1, address, err, starts)
		}
	}
}
