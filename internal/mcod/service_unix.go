//go:build unix

package mcod

import (
	"os"
	"syscall"

	"github.com/spf13/cobra"
)

// reloadSignals has SIGUSR1 because units written for mcollectived send that.
func reloadSignals() []os.Signal { return []os.Signal{syscall.SIGHUP, syscall.SIGUSR1} }

// serviceCommands is empty where the packages bring the service.
func serviceCommands(*env) []*cobra.Command { return nil }
