package heap

import "testing"

func TestPercent(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, headroom: 100, 2 * headroom: 50, 1 << 40: leastPercent} {
		if got := percent(live); got != want {
			t.Errorf("with %d bytes live, got %d, want %d", live, got, want)
		}
	}
}
