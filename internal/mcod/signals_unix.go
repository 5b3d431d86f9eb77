//go:build unix

package mcod

import (
	"os"
	"syscall"
)

// reloadSignals includes SIGUSR1, because units written for mcollectived send that.
func reloadSignals() []os.Signal { return []os.Signal{syscall.SIGHUP, syscall.SIGUSR1} }
