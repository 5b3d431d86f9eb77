package mcod

import (
	"fmt"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"example.org/muster/broker"
	"example.org/muster/internal/config"
)

func newBackupCommand(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the broker's state to a file",
		Long: `Writes the roster, jobs, queues, attachments, locks, join tokens, certificate
records and revocations to FILE. Keys and configuration are not in it.

Run it on a broker's host, as root or the broker's user. The broker keeps serving.
A standalone broker can also be backed up while it is stopped.`,
		Example: "  mcod broker backup /var/backups/muster.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := e.load(config.Broker, nil)
			if err != nil {
				return err
			}
			entries, err := broker.Backup(cmd.Context(), cfg, args[0], zerolog.Nop())
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(e.stdout, "Wrote %d entries to %s.\n", entries, args[0])
			return err
		},
	}
}
