package mcod

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.org/muster/broker"
	"example.org/muster/internal/config"
)

func newRestoreCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Give a stopped broker the state in a backup",
		Long: `Checks FILE, and leaves it for the broker to read when it next starts.
Run it as root or as the broker's user. For a cluster, stop every broker and
restore on each.`,
		Args: cobra.ExactArgs(1),
	}
	force := cmd.Flags().Bool("force", false, "set aside the state that is there")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		cfg, err := e.load(config.Broker, nil)
		if err != nil {
			return err
		}
		done, err := broker.Restore(cfg, args[0], *force)
		if done.PreviousDir != "" {
			fmt.Fprintf(e.stdout, "The earlier state is in %s.\n", done.PreviousDir)
		}
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(e.stdout, "The broker will read %d entries when it starts.\n", done.Entries)
		return err
	}
	return cmd
}
