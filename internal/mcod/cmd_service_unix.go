//go:build unix

package mcod

import (
	"github.com/spf13/cobra"
)

// serviceCommands is empty where the packages bring the service.
func serviceCommands(*env) []*cobra.Command { return nil }
