package cli

import "github.com/spf13/cobra"

// servicesCommands returns the commands for the nettest, nrpe, puppet and firewall agents.
func servicesCommands(*app) []*cobra.Command { return nil }
