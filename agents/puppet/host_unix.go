//go:build unix

package puppet

import (
	"context"
	"syscall"
)

const canSignal = true

func binDirectory() string { return "/opt/puppetlabs/bin" }

func (m *manager) daemonPresent(ctx context.Context, l *layout) bool {
	return daemonPID(ctx, l) != 0
}

// signalDaemon tells a Puppet daemon to run now, and reports whether there was one.
func signalDaemon(ctx context.Context, l *layout) bool {
	pid := daemonPID(ctx, l)
	return pid != 0 && syscall.Kill(pid, syscall.SIGUSR1) == nil
}
