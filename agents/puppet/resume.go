package puppet

import (
	"context"
	"errors"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"example.org/muster/agents"
	"example.org/muster/internal/base/retry"
)

// A savedRun is what the next daemon needs to report a run. A catalog that upgrades or
// reconfigures Muster restarts the daemon that waits for it.
type savedRun struct {
	// PID is 0 while the request waits for another run to end.
	PID   int       `json:"pid"`
	Began time.Time `json:"began"`
	// Before is the time of the summary that the run replaces.
	Before   time.Time `json:"before"`
	Deadline time.Time `json:"deadline"`
	Noop     bool      `json:"noop"`
}

// save lets the next daemon report a run. The run has begun, so it goes on after a failure.
func (m *manager) save(req *agents.Request, saved savedRun) {
	if err := req.Checkpoint(agents.Checkpoint{State: saved, Volatile: true}); err != nil {
		m.log.Warn().Err(err).Msg("the Puppet run's result will be lost if the daemon restarts")
	}
}

// running reports whether the run's process is alive. A process that started later only has its id.
func (s savedRun) running() bool {
	p := &process.Process{Pid: int32(s.PID)}
	line, _ := p.Cmdline() // A process that has ended has none.
	created, err := p.CreateTime()
	return line != "" && err == nil && time.UnixMilli(created).Before(s.Began.Add(time.Minute))
}

// resumeRun waits for a run that an earlier daemon started. Its exit status and output are lost,
// so the result comes from Puppet's summary and report.
func (m *manager) resumeRun(ctx context.Context, _ *agents.Request, saved savedRun) (*runOutputs, error) {
	if saved.PID == 0 {
		return nil, errors.New("mcod restarted before the run began")
	}
	out := &runOutputs{InitiatedAt: saved.Began.Unix()}
	waiting, cancel := context.WithDeadline(ctx, saved.Deadline)
	defer cancel()
	for saved.running() {
		if !retry.Sleep(waiting, lockPoll) {
			return leaveRunning(out)
		}
	}
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return nil, err
	}
	last, err := l.lastRun()
	if err != nil {
		return nil, err
	}
	if last.written.Equal(saved.Before) || !last.report.known {
		out.Result, out.Summary = "failed", "The run's result is not known"
		return out, errors.New("mcod restarted during the run, and Puppet left no report of it")
	}
	out.counts, out.Changed = &last.counts, last.Changed > 0
	return out.conclude(last, saved.Noop, firstLoggedError(l.report))
}

// firstLoggedError returns the first error message in a run report, or "".
func firstLoggedError(report string) string {
	logs, _ := readLogs(report) // The verdict does not depend on the message.
	for _, line := range logs {
		if line.Level == "err" {
			return line.Message
		}
	}
	return ""
}
