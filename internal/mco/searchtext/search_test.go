package searchtext

import (
	"testing"
	"time"
)

func TestPeriods(t *testing.T) {
	now := time.Date(2026, 3, 17, 10, 0, 0, 0, time.FixedZone("", 3600)) // A Tuesday.
	for text, want := range map[string][2]string{
		"2026-03-01":                {"03-01 00:00:00", "03-02 00:00:00"},
		" 2026-03-01  14:30 ":       {"03-01 14:30:00", "03-01 14:31:00"},
		"2026-03-01t14:30:05":       {"03-01 14:30:05", "03-01 14:30:06"},
		"2026-03-01T14:30:05Z":      {"03-01 15:30:05", "03-01 15:30:06"},
		"2026-03-01 14:30:05-02:00": {"03-01 17:30:05", "03-01 17:30:06"},
		"08:15":                     {"03-17 08:15:00", "03-17 08:16:00"},
		"Today":                     {"03-17 00:00:00", "03-18 00:00:00"},
		"yesterday":                 {"03-16 00:00:00", "03-17 00:00:00"},
		"last tuesday":              {"03-10 00:00:00", "03-11 00:00:00"},
		"sunday":                    {"03-15 00:00:00", "03-16 00:00:00"},
		"90m":                       {"03-17 08:30:00", "03-17 08:30:00"},
		"7d":                        {"03-10 10:00:00", "03-10 10:00:00"},
	} {
		start, end, err := parsePeriod(text, now)
		const layout = "01-02 15:04:05"
		got := [2]string{start.In(now.Location()).Format(layout), end.In(now.Location()).Format(layout)}
		if err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "2026", "20260301", "2026-02-30", "03/01/2026", "-2h", "soon", "25:00"} {
		if start, _, err := parsePeriod(text, now); err == nil {
			t.Errorf("%q was read as %v", text, start)
		}
	}
}
