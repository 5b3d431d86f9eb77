package mcod

import "github.com/spf13/cobra"

func addBrokerCommands(*cobra.Command, *env) {}
