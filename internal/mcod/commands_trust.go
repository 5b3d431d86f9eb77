package mcod

import "github.com/spf13/cobra"

func addTrustCommands(*cobra.Command, *env) {}
