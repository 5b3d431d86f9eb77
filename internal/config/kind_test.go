package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90":     90 * time.Second,
		"0.5":    500 * time.Millisecond,
		"1H 30m": 90 * time.Minute,
		"1.5d":   36 * time.Hour,
		"1d1s":   24*time.Hour + time.Second,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "1d-1h", "d", "1h1d", "1,5", "soon", "1 0", "999999d", "106751d24h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q = %v", text, got)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"010": 10, "2k": 2048, "2 MiB": 2 << 20, "1GB": 1 << 30, "": -1, "M": -1, "1.5M": -1, "1KK": -1, "9999999T": -1,
	} {
		if got, err := parseSize(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q = %v, %v", text, got, err)
		}
	}
}

func TestDurationsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64Min(0).Draw(t, "duration"))
		if got, err := ParseDuration(want.String()); err != nil || got != want {
			t.Fatalf("%v = %v, %v", want, got, err)
		}
	})
}

func TestLinesSurviveAnySpacing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		var want []Line
		gap := func() string { return rapid.SampledFrom([]string{"", " ", "\t ", "\u00a0"}).Draw(t, "gap") }
		for number := range rapid.IntRange(0, 6).Draw(t, "lines") {
			if rapid.Bool().Draw(t, "skipped") {
				fmt.Fprintln(&text, gap()+rapid.SampledFrom([]string{"", "# a = b"}).Draw(t, "comment"))
				continue
			}
			line := Line{number + 1, rapid.StringMatching(`[a-z_.-]{1,8}`).
				Draw(t, "key"), rapid.StringMatching(`([!-~]([ -~]*[!-~])?)?`).Draw(t, "value")}
			fmt.Fprintln(&text, gap()+line.Key+gap()+"="+gap()+line.Value+gap())
			want = append(want, line)
		}
		got, err := parseLines("f", text.String())
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}
