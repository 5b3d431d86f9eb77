package mco

import (
	"github.com/spf13/cobra"
)

func newPluginCommand(a *app) *cobra.Command {
	return parent("plugin", "Describe and write agents", newPluginDocCommand(a), newPluginGenerateCommand(a))
}
