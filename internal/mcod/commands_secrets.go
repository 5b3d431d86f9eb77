package mcod

import "github.com/spf13/cobra"

func addSecretsCommands(*cobra.Command, *env) {}
