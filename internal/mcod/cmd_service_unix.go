//go:build unix

package mcod

import (
	"github.com/spf13/cobra"
)

// serviceCommands returns no commands on Unix, where the packages install the
// service.
func serviceCommands(*env) []*cobra.Command { return nil }
