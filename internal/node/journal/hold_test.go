package journal

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALongActionsRequestIsRememberedUntilAfterItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, _, err := Open(t.TempDir(), time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		key := KeyOf("cert=alice", "1")
		rememberedAfter := func(wait time.Duration) bool {
			time.Sleep(wait)
			j.Prune(time.Now())
			return j.Has(key)
		}
		j.MarkSeen(key, time.Now().Add(time.Minute))
		release := j.Hold(key)
		if !rememberedAfter(time.Hour) {
			t.Fatal("it was forgotten while its action ran")
		}
		release()
		if !rememberedAfter(retention/2) || rememberedAfter(retention) {
			t.Error("it was not kept for the retention time after its action")
		}
	})
}
