package cli

import "github.com/spf13/cobra"

// infoCommands returns the commands for looking at the fleet and at mco itself.
func infoCommands(*app) []*cobra.Command { return nil }
