package client

import (
	"strings"
	"testing"
)

func TestExitCode(t *testing.T) {
	for outcomes, want := range map[string]int{
		"ok ok": 0, "ok unmatched": 0, "unmatched": 0, "pending": 0,
		"ok down": 2, "failed": 2, "denied silent": 2, "ok skipped": 2, "queued": 2, "down queued": 2, "down pending": 2,
		"stopped": 2, "ok stopped": 2, "down stopped": 3, "silent down": 3, "down unmatched": 3,
	} {
		s := newSummary("", len(strings.Fields(outcomes)))
		for outcome := range strings.FieldsSeq(outcomes) {
			switch outcome {
			case "unmatched":
				s.Add(Result{Outcome: Skipped, Unmatched: true})
			case "pending":
			case "stopped":
				s.Stopped = "a step found no nodes"
				s.Pending--
			default:
				s.Add(Result{Outcome: Outcome(outcome)})
			}
		}
		if s.ExitCode() != want {
			t.Errorf("%s: exit code %d, want %d", outcomes, s.ExitCode(), want)
		}
	}
}
