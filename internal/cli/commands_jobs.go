package cli

import "github.com/spf13/cobra"

// jobsCommands returns the commands for stored jobs.
func jobsCommands(*app) []*cobra.Command { return nil }
