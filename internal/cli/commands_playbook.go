package cli

import "github.com/spf13/cobra"

// playbookCommands returns the commands for playbooks.
func playbookCommands(*app) []*cobra.Command { return nil }
