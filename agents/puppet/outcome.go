package puppet

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.org/muster/internal/base/runner"
)

func busyOutputs() *runOutputs {
	return &runOutputs{Result: "running", Summary: "A run is already in progress"}
}

func disabledOutcome(reason string, in runInputs) (*runOutputs, error) {
	out := &runOutputs{Result: "disabled", Summary: withReason("Puppet is disabled", reason)}
	if in.SkipDisabled {
		return out, nil
	}
	return out, errors.New(out.Summary)
}

// report says what a finished run did. before is the time of the summary that it replaces.
func (r *run) report(l *layout, before time.Time, in runInputs) (*runOutputs, error) {
	code := r.result.ExitCode
	// Puppet takes seconds to start, in which it can be disabled or another run can begin.
	switch {
	case code == 1 && printed(r.result, "client already in progress; skipping"):
		r.allowKill()
		return busyOutputs(), errBusy
	case code == 1 && printed(r.result, "client; administratively disabled"):
		_, reason, _ := l.disabled() // It may be enabled again, and the reason is then lost.
		return disabledOutcome(reason, in)
	}
	applied := code&^(exitChanges|exitFailures) == 0
	out := &runOutputs{InitiatedAt: r.began.Unix(), ExitCode: &code, Changed: applied && code&exitChanges != 0}
	last, err := l.lastRun()
	if fresh := err == nil && !last.written.Equal(before); fresh {
		out.counts = &last.counts
	} else {
		last = lastRun{}
	}
	fellBack := last.report.fellBack
	if !last.report.known {
		// With reports turned off, only the output tells.
		fellBack = printed(r.result, "Info: Using cached catalog") && firstError(r.result) != ""
	}
	switch {
	case applied && fellBack:
		last.report.fellBack = true
	case !applied || code&exitFailures != 0:
		out.Result, out.Summary = "failed", "The run failed"+countSuffix(last.Failures, "failed")
		return out, fmt.Errorf("the run failed: puppet %w", explain(r.result))
	}
	return out.conclude(last, in.noop(), firstError(r.result))
}

// conclude sets the result from Puppet's records of the run. reason is its first error, if any.
func (out *runOutputs) conclude(last lastRun, noop bool, reason string) (*runOutputs, error) {
	switch {
	case last.report.fellBack:
		out.Result, out.Summary = "failed", "The run got no new catalog, and applied the cached one"
		return out, errors.New(withReason("the run fell back on the cached catalog", reason))
	case last.Failed:
		out.Result, out.Summary = "failed", "The run failed"+countSuffix(last.Failures, "failed")
		return out, errors.New(withReason("the run failed, by Puppet's own records", reason))
	case noop && last.OutOfSync > 0:
		out.Result, out.Summary, out.Changed = "changed", "The run would make changes"+
			countSuffix(last.OutOfSync, "out of sync"), true
	case out.Changed:
		out.Result, out.Summary = "changed", "The run made changes"+countSuffix(last.Changed, "changed")
	default:
		out.Result, out.Summary = "unchanged", "The run made no changes"+
			countSuffix(last.OutOfSync, "out of sync but set to noop")
	}
	return out, nil
}

func countSuffix(n int, state string) string {
	switch n {
	case 0:
		return ""
	case 1:
		return ": 1 resource " + state
	}
	return fmt.Sprintf(": %d resources %s", n, state)
}

// explain returns an error that says how Puppet ended, and why.
func explain(r runner.Completed) error {
	if message := firstError(r); message != "" {
		return fmt.Errorf("%s: %s", r.Ending(), message)
	}
	return r.Err()
}

// firstError returns Puppet's first error message, or "". The later ones are mostly
// consequences of the first.
func firstError(r runner.Completed) string {
	for line := range strings.Lines(string(r.Stderr) + "\n" + string(r.Stdout)) {
		if message, found := strings.CutPrefix(line, "Error: "); found {
			return strings.TrimSpace(message)
		}
	}
	return ""
}

func printed(r runner.Completed, text string) bool {
	return bytes.Contains(r.Stdout, []byte(text)) || bytes.Contains(r.Stderr, []byte(text))
}
