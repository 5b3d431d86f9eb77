package mcod

import (
	"github.com/spf13/cobra"

	"example.org/muster/internal/config"
)

func newBrokerCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "broker",
		Short: "Run a broker",
		Long: `Runs a broker in the foreground until SIGTERM. It refuses to listen beyond loopback
without TLS and authentication.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			go limitGarbage(cmd.Context())
			return e.serve(cmd.Context(), config.Broker)
		},
	}
	addCheckFlag(cmd, e)
	cmd.AddCommand(
		newBackupCommand(e),
		newDoctorCommand(e, "Find what is wrong with this host's broker", config.Broker),
		newRestoreCommand(e),
	)
	return cmd
}
