package mcod

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
)

func newInitBrokerCommand(e *env) *cobra.Command {
	var opts enrol.BrokerOptions
	cmd := &cobra.Command{
		Use:   "broker HOST... --out DIR",
		Short: "Write the configuration of a further broker",
		Long: `Run on a broker's host, this writes a configuration directory for another broker
of the same fleet, with a certificate for each HOST. It holds the node CA's key.`,
		Example: "  mcod init broker second.example.com --out second",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, hosts []string) error {
			cfg, err := e.load(config.Broker, nil)
			if err != nil {
				return err
			}
			opts.Hosts = hosts
			if opts.Dir == "" {
				opts.Dir = hosts[0]
			}
			if err := enrol.InitBroker(cfg, opts); err != nil {
				return err
			}
			fmt.Fprintf(e.stdout, "Wrote %s, which holds the node CA's key. Make it %s on %s,\n"+
				"and list every broker in broker.cluster.members on each.\n",
				opts.Dir, config.SystemDirs()[0], hosts[0])
			return nil
		},
	}
	addListenFlags(cmd, &opts)
	cmd.Flags().StringVar(&opts.Dir, "out", "", "write to `DIR` (default: the first HOST)")
	return cmd
}
