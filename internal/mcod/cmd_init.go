package mcod

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/localuser"
	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
)

func newInitCommand(e *env) *cobra.Command {
	var opts enrol.BrokerOptions
	var operator string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set up a fleet's first host",
		Long: `Makes a CA for nodes and one for callers, the broker's configuration, the first
operator, who is an administrator, and a policy that allows that operator
everything. Running it again changes nothing.`,
		Example: "  mcod init --host first.example.com --operator alice",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return e.initFleet(opts, operator) },
	}
	addListenFlags(cmd, &opts)
	cmd.Flags().StringSliceVar(&opts.Hosts, "host", nil,
		"a `NAME` or address of the broker, repeatable; nodes get the first (default: this host's name)")
	cmd.Flags().StringVar(&operator, "operator", "", "the first operator's `NAME` (default: the local user's)")
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "write to `DIR` (default "+config.SystemDirs()[0]+")")
	cmd.Flags().StringVar(&opts.StateDir, "statedir", "", "keep the broker's state in `DIR`")
	cmd.AddCommand(newInitBrokerCommand(e))
	return cmd
}

func (e *env) initFleet(opts enrol.BrokerOptions, operator string) (err error) {
	if opts.Dir, err = e.setupDir(opts.Dir); err != nil {
		return err
	}
	if opts.StateDir, err = absoluteIfSet(opts.StateDir); err != nil {
		return err
	}
	if len(opts.Hosts) == 0 {
		host, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("%w; name the broker with --host", err)
		}
		opts.Hosts = []string{host}
	}
	operator = cmp.Or(operator, os.Getenv("SUDO_USER"))
	if operator == "" {
		if operator, err = localuser.Name(); err != nil {
			return fmt.Errorf("%w; name the operator with --operator", err)
		}
	}
	made, err := enrol.Init(opts, operator)
	if err != nil {
		return err
	}
	if made {
		fmt.Fprintf(e.stdout, "Made a node CA, a caller CA, a broker for %s and its administrator, %s.\n",
			opts.Address(), operator)
		fmt.Fprintf(e.stdout, "Whoever can read %s commands the fleet: move it to your own machine when you can.\n",
			filepath.Join(opts.Dir, "admin"))
	} else {
		fmt.Fprintf(e.stdout, "%s already has a broker; nothing changed.\n", opts.Dir)
	}
	fmt.Fprintf(e.stdout, "\nNext, start the broker and make a token for the first node:\n  %s &\n  %s\n",
		withConfig("mcod broker", opts.Dir, "broker.cfg"), withConfig("mco token create", opts.Dir, "client.cfg"))
	return nil
}

func addListenFlags(cmd *cobra.Command, opts *enrol.BrokerOptions) {
	cmd.Flags().IntVar(&opts.Port, "port", 4222, "the broker's `PORT`")
	cmd.Flags().StringVar(&opts.Listen, "listen", "",
		"listen only on `ADDRESS` (default: all, unless every host is loopback)")
}
