package cli

import "github.com/spf13/cobra"

// opsCommands returns the commands for operating a fleet.
func opsCommands(*app) []*cobra.Command { return nil }
