package puppet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
)

const (
	defaultWaitSeconds = 1800
	// startupWait is how long a run is watched when the caller does not wait for it. A
	// command that fails at once is then not reported as started.
	startupWait = 500 * time.Millisecond
	lockPoll    = 250 * time.Millisecond
)

// The bits of Puppet's --detailed-exitcodes.
const (
	exitChanges  = 2
	exitFailures = 4
)

type runOutputs struct {
	Result      string `json:"result"`
	Summary     string `json:"summary"`
	InitiatedAt int64  `json:"initiated_at"`
	Changed     bool   `json:"changed"`
	ExitCode    *int   `json:"exitcode"`
	*counts
}

// A run is a Puppet process that this agent started. It is never killed, because a
// timeout or the daemon's exit must not leave a catalog half applied.
type run struct {
	began  time.Time
	pid    int
	done   chan struct{}
	result runner.Completed
	// allowKill lets the request be killed again, for when Puppet skips the run.
	allowKill func()
}

func (r *run) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

var errBusy = errors.New("a run is already in progress")

func (m *manager) runOnce(ctx context.Context, req *agents.Request, in runInputs) (*runOutputs, error) {
	if err := in.validate(m.cfg); err != nil {
		return nil, err
	}
	limit := time.Duration(min(in.Timeout, 7*24*time.Hour.Seconds()) * float64(time.Second))
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return nil, err
	}
	// A run in progress may have fetched its catalog before the caller's change. So a
	// caller who waits gets a new run after that one has ended.
	out, err := m.attempt(ctx, req, l, in)
	for in.Wait && errors.Is(err, errBusy) && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(lockPoll):
			out, err = m.attempt(ctx, req, l, in)
		}
	}
	switch {
	case in.Wait || !errors.Is(err, errBusy):
		return out, err
	case len(in.options()) == 0:
		return out, nil
	}
	return out, fmt.Errorf("%w, without these options; wait=true would run after it", err)
}

// attempt starts a run and watches it. The error is errBusy if another run is in the way.
func (m *manager) attempt(ctx context.Context, req *agents.Request, l *layout, in runInputs) (*runOutputs, error) {
	_, before, _ := newestFile(l.summaries) // Its time tells the last summary from this run's.
	r, out, err := m.begin(ctx, req, l, in)
	if r == nil {
		return out, err
	}
	var stopWatching <-chan time.Time
	if in.Wait {
		deadline, _ := ctx.Deadline()
		m.save(req, savedRun{PID: r.pid, Began: r.began, Before: before, Deadline: deadline, Noop: in.noop()})
	} else {
		stopWatching = time.After(startupWait)
	}
	select {
	case <-r.done:
	case <-stopWatching:
	case <-ctx.Done():
	}
	switch {
	case r.finished():
		out, err = r.report(l, before, in)
		if in.Wait && errors.Is(err, errBusy) {
			m.save(req, savedRun{}) // The next summary is another run's.
		}
		return out, err
	case ctx.Err() == nil:
		return out, nil
	}
	return leaveRunning(out)
}

// leaveRunning ends the wait for a run. If the daemon is stopping, the next one resumes it.
func leaveRunning(out *runOutputs) (*runOutputs, error) {
	out.Result, out.Summary = "running", "Stopped waiting for the run, which goes on"
	return out, agents.LeftRunningError{Err: errors.New("stopped waiting for the run, which goes on")}
}

// begin starts a run. If it signals the Puppet daemon instead, the returned run is nil.
func (m *manager) begin(ctx context.Context, req *agents.Request, l *layout, in runInputs) (*run, *runOutputs, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch locked, reason, err := l.disabled(); {
	case err != nil:
		return nil, nil, err
	case locked:
		out, err := disabledOutcome(reason, in)
		return nil, out, err
	case m.applyingLocked(ctx, l):
		return nil, busyOutputs(), errBusy
	}
	allowKill, err := req.RefuseKill("a Puppet run is under way, and is left to finish")
	if err != nil {
		return nil, nil, err
	}
	r := &run{began: time.Now(), done: make(chan struct{}), allowKill: allowKill}
	out := &runOutputs{Result: "started", InitiatedAt: r.began.Unix(), Changed: !in.noop()}
	options := in.options()
	// A signal cannot pass options or return a result, so only a plain run can use one.
	plain := len(options) == 0 && !in.Wait && in.Splay == nil && in.SplayLimit == nil
	if plain && config.PuppetSignalDaemon.Get(m.cfg) {
		out.Summary = m.delegate(ctx, l, in)
		if out.Summary != "" {
			return nil, out, nil
		}
	}
	oneRun := []string{"--onetime", "--no-daemonize", "--detailed-exitcodes", "--color=false", "--verbose"}
	c := command(m.puppet.agent, oneRun, in.splayOptions(m.cfg), options)
	c.Spool, c.Outlive = true, true
	if in.Wait {
		c.Stdout, c.Stderr = untilDone{ctx.Done(), req.Stdout}, untilDone{ctx.Done(), req.Stderr}
	}
	process, err := runner.Start(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	r.pid = process.PID()
	go func() {
		r.result, _ = process.Wait(context.Background()) // Only stopping it is an error.
		close(r.done)
	}()
	m.started, out.Summary = r, "Started a Puppet run"
	return r, out, nil
}

// untilDone is a writer that forwards output until the request ends. The run may
// continue after that.
type untilDone struct {
	done <-chan struct{}
	w    io.Writer
}

func (u untilDone) Write(p []byte) (int, error) {
	select {
	case <-u.done:
		return 0, io.ErrClosedPipe
	default:
		return u.w.Write(p)
	}
}
