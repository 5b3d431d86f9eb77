package mcod

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/localuser"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
)

func newInitCommand(e *env) *cobra.Command {
	var opts enrol.BrokerOptions
	var operator, setupFile string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set up a fleet's first broker",
		Long: `With --from, writes the broker's configuration from the file that "mco init" made
on the administrator's machine. No key that can call then reaches this host.

Without --from, sets up a trial on this one host: both CAs, the broker, the first
operator and a starter bundle that allows that operator everything. Whoever takes
over the host then commands the fleet.

Running it again changes nothing.`,
		Example: "  mcod init --from broker.setup\n  mcod init --host 127.0.0.1 --operator alice   # a trial",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Dir, err = e.setupDir(opts.Dir); err != nil {
				return err
			}
			if opts.StateDir, err = absoluteIfSet(opts.StateDir); err != nil {
				return err
			}
			// An empty --from, as an unset variable gives, must not set up a trial.
			if cmd.Flags().Changed("from") {
				return e.initFromSetup(cmd.InOrStdin(), setupFile, opts)
			}
			return e.initTrial(opts, operator)
		},
	}
	addListenFlags(cmd, &opts)
	cmd.Flags().StringSliceVar(&opts.Hosts, "host", nil,
		"a `NAME` or address of the broker, repeatable; nodes get the first (default: this host's name)")
	cmd.Flags().StringVar(&operator, "operator", "", "the first operator's `NAME` (default: the local user's)")
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "write to `DIR` (default "+config.SystemDirs()[0]+")")
	cmd.Flags().StringVar(&opts.StateDir, "statedir", "", "keep the broker's state in `DIR`")
	cmd.Flags().StringVar(&setupFile, "from", "", "read the broker.setup of mco init from `FILE`; - is standard input")
	for _, trialFlag := range []string{"host", "port", "operator"} {
		cmd.MarkFlagsMutuallyExclusive("from", trialFlag)
	}
	cmd.AddCommand(newInitBrokerCommand(e))
	return cmd
}

func (e *env) initFromSetup(stdin io.Reader, file string, opts enrol.BrokerOptions) (err error) {
	var text []byte
	if file == "-" {
		text, err = textfile.ReadFrom(stdin)
	} else {
		text, err = textfile.Read(file)
	}
	if err != nil {
		return err
	}
	address, made, err := enrol.InitFromSetup(text, opts)
	if err != nil {
		return err
	}
	if made {
		fmt.Fprintf(e.stdout, "Made a broker for %s. It has no key that can call.\n", address)
	} else {
		fmt.Fprintf(e.stdout, "%s already has this fleet's broker; nothing changed.\n", opts.Dir)
	}
	if file != "-" {
		fmt.Fprintf(e.stdout, "Remove %s, which holds the node CA's key.\n", file)
	}
	fmt.Fprintf(e.stdout, "\nNext, start the broker:\n  %s &\nThen, on the administrator's machine:\n  mco token create\n",
		withConfig("mcod broker", opts.Dir, "broker.cfg"))
	return nil
}

func (e *env) initTrial(opts enrol.BrokerOptions, operator string) (err error) {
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
		fmt.Fprintf(e.stdout, "This is for trials: whoever can read %s commands the fleet.\n"+
			"For real servers, run mco init on your own machine, and mcod init --from here.\n",
			filepath.Join(opts.Dir, "admin"))
		fmt.Fprintf(e.stdout, "%s holds the fleet's policies. Edit them, then run mco bundle push.\n",
			filepath.Join(opts.Dir, enrol.StarterBundle))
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
