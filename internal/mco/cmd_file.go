package mco

import (
	"github.com/spf13/cobra"
)

func fileCommand(a *app) *cobra.Command {
	return parent("file", "Copy a file to or from nodes", filePutCommand(a), fileGetCommand(a))
}
