package mcod

import "github.com/spf13/cobra"

func addLegacyFlags(*cobra.Command, *env) {}
