//go:build unix

package puppet

import (
	"context"
	"syscall"

	"github.com/kballard/go-shellquote"
)

func binDirectory() string { return "/opt/puppetlabs/bin" }

func splitCommand(line string) ([]string, error) { return shellquote.Split(line) }

func (m *manager) daemonPresent(ctx context.Context, l *layout) bool {
	return puppetNamedIn(ctx, l.pidFile) != 0
}

// wakeDaemon has a Puppet daemon run at once, and reports whether there was one.
func wakeDaemon(ctx context.Context, l *layout) bool {
	pid := puppetNamedIn(ctx, l.pidFile)
	return pid != 0 && syscall.Kill(pid, syscall.SIGUSR1) == nil
}
