package cli

import "github.com/spf13/cobra"

// trustCommands returns the commands for certificates and join tokens.
func trustCommands(*app) []*cobra.Command { return nil }
