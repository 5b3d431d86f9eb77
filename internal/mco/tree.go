package mco

import "github.com/spf13/cobra"

// Tree returns mco's commands, to be described and not run.
func Tree() *cobra.Command { return newRoot(&app{}, "") }
