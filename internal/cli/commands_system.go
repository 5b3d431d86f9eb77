package cli

import "github.com/spf13/cobra"

// systemCommands returns the commands for the shell, service, package, file and process agents.
func systemCommands(*app) []*cobra.Command { return nil }
