package puppet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"example.org/muster/internal/config"
)

// daemonPID returns the process id of Puppet's daemon, or 0. A single run in the background,
// as from cron, writes the same pid file but does not act on signals.
func daemonPID(ctx context.Context, l *layout) int {
	pid, words := puppetProcess(ctx, l.pidFile)
	if slices.Contains(words, "--onetime") || slices.Contains(words, "-o") {
		return 0
	}
	return pid
}

// delegate leaves a run to Puppet's daemon, and returns a summary of what it did. It returns ""
// if there is no daemon that can be signalled. The caller must hold m.mu.
//
// The daemon does not splay a run that a signal asks for, so the signal itself is delayed.
func (m *manager) delegate(ctx context.Context, l *layout, in runInputs) string {
	var delay time.Duration
	if in.splays(m.cfg) {
		delay = time.Duration(rand.IntN(max(0, config.PuppetSplayLimit.Get(m.cfg))+1)) * time.Second
	}
	switch {
	case !canSignal || daemonPID(ctx, l) == 0:
		return ""
	case delay == 0 && signalDaemon(ctx, l):
		return "Signalled the Puppet daemon to run"
	case delay == 0:
		return ""
	}
	pending := &run{began: time.Now(), done: make(chan struct{})}
	m.started = pending
	m.delayedSignals.Go(func() {
		defer close(pending.done)
		select {
		case <-time.After(delay):
		case <-m.closing:
		}
		if !signalDaemon(context.WithoutCancel(ctx), l) {
			m.log.Warn().Msg("the Puppet daemon stopped before it could be signalled to run")
		}
	})
	return fmt.Sprintf("The Puppet daemon will be signalled to run in %s", formatAge(int64(delay.Seconds())))
}

// Close sends a delayed signal at once, so that the run is not lost when the node stops.
func (m *manager) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopDelaying()
	m.delayedSignals.Wait()
	return nil
}
