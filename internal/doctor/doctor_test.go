package doctor

import (
	"crypto/x509"
	"testing"
	"time"
)

func level(r *Report) Level {
	if len(r.Findings) == 0 {
		return OK
	}
	return r.Findings[0].Level
}

func TestClock(t *testing.T) {
	asked := time.Unix(1e9, 0)
	answered := asked.Add(20 * time.Second) // A slow answer is not a wrong clock.
	for reading, want := range map[time.Duration]Level{
		0: OK, 20 * time.Second: OK, 24 * time.Second: OK, -4 * time.Second: OK,
		26 * time.Second: Warning, -30 * time.Second: Warning,
		51 * time.Second: Problem, -31 * time.Second: Problem,
	} {
		var r Report
		if r.Clock("host", Skew(asked.Add(reading), asked, answered)); level(&r) != want {
			t.Errorf("a reading at %v gave %v, want %s", reading, r.Findings, want)
		}
	}
	var r Report
	r.Clock("host", -time.Minute)
	if want := "the clock of host is 1m0s behind this host's; past 30s, requests are refused"; r.Findings[0].Message != want {
		t.Errorf("got %q, want %q", r.Findings[0].Message, want)
	}
}

func TestLifetime(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		from, until time.Duration
		want        Level
	}{
		{-300 * day, 31 * day, OK}, {-300 * day, 29 * day, Warning}, {-300 * day, -time.Minute, Problem}, {time.Hour, 300 * day, Problem},
		{-4 * day, 4 * day, OK}, {-7 * day, day, Warning},
	} {
		var r Report
		r.lifetime(&x509.Certificate{NotBefore: time.Now().Add(c.from), NotAfter: time.Now().Add(c.until)}, "it", "renew")
		if level(&r) != c.want {
			t.Errorf("valid from %v until %v gave %v, want %s", c.from, c.until, r.Findings, c.want)
		}
	}
}
