package mcod

import "github.com/spf13/cobra"

func addOpsCommands(*cobra.Command, *env) {}
