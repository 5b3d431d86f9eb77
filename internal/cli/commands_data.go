package cli

import "github.com/spf13/cobra"

// dataCommands returns the commands for layered data.
func dataCommands(*app) []*cobra.Command { return nil }
