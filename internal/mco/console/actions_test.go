package console

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func TestAKeyRunsItsActionOnce(t *testing.T) {
	keys := newActionKeys()
	var runs atomic.Int64
	run := func() actionReply { return actionReply{Toast: strconv.FormatInt(runs.Add(1), 10)} }
	key := keys.issue()
	var clicks sync.WaitGroup
	for range 20 {
		clicks.Go(func() {
			if reply, err := keys.once(key, "/run", run); err != nil || reply.Toast != "1" {
				t.Errorf("a repeated request got %+v, %v", reply, err)
			}
		})
	}
	clicks.Wait()

	for range keptReplies {
		if _, err := keys.once(keys.issue(), "/run", run); err != nil {
			t.Fatal(err)
		}
	}
	for name, stale := range map[string]string{
		"forgotten": key, "missing": "", "unissued": keys.prefix + "999999", "another console's": newActionKeys().issue(),
	} {
		if _, err := keys.once(stale, "/run", run); !errors.Is(err, errStaleForm) {
			t.Errorf("%s key: %v", name, err)
		}
	}
	keys.finish(context.Background())
	if _, err := keys.once(keys.issue(), "/run", run); !errors.Is(err, errEnding) {
		t.Errorf("after Ctrl-C: %v", err)
	}
	if runs.Load() != 1+keptReplies {
		t.Errorf("%d runs, want %d", runs.Load(), 1+keptReplies)
	}
}
