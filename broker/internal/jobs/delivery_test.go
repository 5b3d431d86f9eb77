package jobs

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

func TestADetachedRequestWaitsForNoOtherJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pending []store.Entry[protocol.Millis]
		for _, key := range []string{"slow.detached", "slow", "bad.detached", "bad", "last", "last.detached"} {
			pending = append(pending, store.Entry[protocol.Millis]{Key: key})
		}
		started, storeAnswers, result := make(chan string, len(pending)), make(chan struct{}), make(chan error)
		go func() {
			result <- deliverAll(pending, func(listed store.Entry[protocol.Millis]) error {
				started <- listed.Key
				switch listed.Key {
				case "slow", "slow.detached":
					<-storeAnswers
				case "bad", "bad.detached":
					return errDamaged
				}
				return nil
			})
		}()
		expectStarted := func(want ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for len(started) > 0 {
				got = append(got, <-started)
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("started %v, want %v", got, want)
			}
		}
		expectStarted("bad.detached", "last.detached", "slow", "slow.detached")
		close(storeAnswers)
		expectStarted("bad") // A queued request must not overtake one that failed.
		if err := <-result; !errors.Is(err, errDamaged) {
			t.Errorf("the error is %v", err)
		}
	})
}
