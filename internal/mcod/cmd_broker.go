package mcod

import (
	"github.com/spf13/cobra"
)

func addBrokerCommands(brokerCmd *cobra.Command, e *env) {
	brokerCmd.AddCommand(newBackupCommand(e), newRestoreCommand(e))
}
