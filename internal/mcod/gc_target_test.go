package mcod

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(usualGCPercent))
	for gogc, wantWhenLarge := range map[string]uint64{"": largeHeapGCPercent, "100": usualGCPercent} {
		t.Setenv("GOGC", gogc)
		synctest.Test(t, func(t *testing.T) {
			go limitGarbage(t.Context())
			expect := func(liveHeap int, want uint64) {
				live := make([]byte, liveHeap)
				runtime.GC()
				time.Sleep(2 * time.Second)
				synctest.Wait()
				percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
				metrics.Read(percent)
				if got := percent[0].Value.Uint64(); got != want {
					t.Errorf("with GOGC=%q and %d bytes live, the target is %d%%; want %d%%", gogc, liveHeap, got, want)
				}
				runtime.KeepAlive(live)
			}
			expect(0, usualGCPercent)
			expect(largeHeap, wantWhenLarge)
			expect(0, usualGCPercent)
		})
	}
}
