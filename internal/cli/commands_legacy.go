package cli

import "github.com/spf13/cobra"

// legacyCommands returns the commands for moving from MCollective.
func legacyCommands(*app) []*cobra.Command { return nil }
