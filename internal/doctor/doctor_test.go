package doctor

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/config"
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
		r.Clock("host", Skew(asked.Add(reading), asked, answered))
		if level(&r) != want {
			t.Errorf("a reading at %v gave %v, want %s", reading, r.Findings, want)
		}
	}
	var r Report
	r.Clock("host", -time.Minute)
	want := "the clock of host is 1m0s behind this host's; past 30s, requests are refused"
	if r.Findings[0].Message != want {
		t.Errorf("got %q, want %q", r.Findings[0].Message, want)
	}
}

func TestLifetime(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		from, until time.Duration
		want        Level
	}{
		{-300 * day, 31 * day, OK},
		{-300 * day, 29 * day, Warning},
		{-300 * day, -time.Minute, Problem},
		{time.Hour, 300 * day, Problem},
		{-4 * day, 4 * day, OK},
		{-7 * day, day, Warning},
	} {
		var r Report
		r.lifetime(&x509.Certificate{NotBefore: time.Now().Add(c.from), NotAfter: time.Now().Add(c.until)}, "it", "renew")
		if level(&r) != c.want {
			t.Errorf("valid from %v until %v gave %v, want %s", c.from, c.until, r.Findings, c.want)
		}
	}
}

func TestPrintAlignsAndEscapesFindings(t *testing.T) {
	r := Report{role: config.Node}
	r.OK("configuration", "read server.cfg")
	r.Fail("facts", "one\ntwo\x1b[2J", "correct it")
	var out strings.Builder
	r.Print(&out, func(_ Level, text string) string { return strings.ToUpper(text) })
	const want = `The node:
  OK      configuration read server.cfg
  PROBLEM facts         one
                        two\x1b[2J
                        fix: correct it

Problems: 1. Warnings: 0.
`
	if out.String() != want {
		t.Errorf("got:\n%s", out.String())
	}
}
