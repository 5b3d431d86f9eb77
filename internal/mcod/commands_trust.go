package mcod

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"example.org/muster/internal/base/localuser"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
)

func addTrustCommands(root *cobra.Command, e *env) {
	first := newInitCommand(e)
	first.AddCommand(newInitBrokerCommand(e))
	root.AddCommand(first, newJoinCommand(e))
}

// setupDir returns the directory to write: --dir, else that of --config, else the system's.
func (e *env) setupDir(dir string) (string, error) {
	if dir == "" && e.configFile != "" {
		dir = filepath.Dir(e.configFile)
	}
	return filepath.Abs(cmp.Or(dir, config.SystemDirs()[0]))
}

// withConfig returns a command line that finds its file in dir.
func withConfig(command, dir, file string) string {
	if dir == config.SystemDirs()[0] {
		return command
	}
	return command + " --config " + shellquote.Join(filepath.Join(dir, file))
}

func absoluteIfSet(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}

func addListenFlags(cmd *cobra.Command, opts *enrol.BrokerOptions) {
	cmd.Flags().IntVar(&opts.Port, "port", 4222, "the broker's `PORT`")
	cmd.Flags().StringVar(&opts.Listen, "listen", "", "listen only on `ADDRESS` (default: all, unless every host is loopback)")
}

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
	cmd.Flags().StringSliceVar(&opts.Hosts, "host", nil, "a `NAME` or address of the broker, repeatable; nodes get the first (default: this host's name)")
	cmd.Flags().StringVar(&operator, "operator", "", "the first operator's `NAME` (default: the local user's)")
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "write to `DIR` (default "+config.SystemDirs()[0]+")")
	cmd.Flags().StringVar(&opts.StateDir, "statedir", "", "keep the broker's state in `DIR`")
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
	if operator = cmp.Or(operator, os.Getenv("SUDO_USER")); operator == "" {
		if operator, err = localuser.Name(); err != nil {
			return fmt.Errorf("%w; name the operator with --operator", err)
		}
	}
	made, err := enrol.Init(opts, operator)
	if err != nil {
		return err
	}
	if made {
		fmt.Fprintf(e.stdout, "Made a node CA, a caller CA, a broker for %s and its administrator, %s.\n", opts.Address(), operator)
		fmt.Fprintf(e.stdout, "Whoever can read %s commands the fleet: move it to your own machine when you can.\n", filepath.Join(opts.Dir, "admin"))
	} else {
		fmt.Fprintf(e.stdout, "%s already has a broker; nothing changed.\n", opts.Dir)
	}
	fmt.Fprintf(e.stdout, "\nNext, start the broker and make a token for the first node:\n  %s &\n  %s\n",
		withConfig("mcod broker", opts.Dir, "broker.cfg"), withConfig("mco token create", opts.Dir, "client.cfg"))
	return nil
}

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
			if opts.Hosts = hosts; opts.Dir == "" {
				opts.Dir = hosts[0]
			}
			if err := enrol.InitBroker(cfg, opts); err != nil {
				return err
			}
			fmt.Fprintf(e.stdout, "Wrote %s, which holds the node CA's key. Make it %s on %s,\nand list every broker in broker.cluster.members on each.\n",
				opts.Dir, config.SystemDirs()[0], hosts[0])
			return nil
		},
	}
	addListenFlags(cmd, &opts)
	cmd.Flags().StringVar(&opts.Dir, "out", "", "write to `DIR` (default: the first HOST)")
	return cmd
}

func newJoinCommand(e *env) *cobra.Command {
	var opts enrol.JoinOptions
	cmd := &cobra.Command{
		Use:   "join TOKEN",
		Short: "Make this host a node of a fleet",
		Long: `Makes a key, gets its certificate from the broker, and writes the node's
configuration. TOKEN comes from "mco token create"; - reads it from standard
input. Joining twice changes nothing.`,
		Example: "  mcod join muster1.AAAA...\n  mcod join - --identity web01.example.com < token",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return e.join(cmd, args[0], opts) },
	}
	cmd.Flags().StringVar(&opts.Identity, "identity", "", "join as `NAME` (default: the identity already configured, else this host's name)")
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "write to `DIR` (default "+config.SystemDirs()[0]+")")
	cmd.Flags().StringVar(&opts.StateDir, "statedir", "", "keep the node's state in `DIR`")
	cmd.Flags().DurationVar(&opts.Wait, "wait", 30*time.Second, "keep trying for `TIME` while no broker is ready")
	return cmd
}

func (e *env) join(cmd *cobra.Command, token string, opts enrol.JoinOptions) (err error) {
	if token == "-" {
		text, err := textfile.ReadFrom(io.LimitReader(cmd.InOrStdin(), 64<<10))
		if err != nil {
			return err
		}
		token = strings.TrimSpace(string(text))
	}
	if opts.Token, err = enrol.ParseToken(token); err != nil {
		return err
	}
	if opts.Dir, err = e.setupDir(opts.Dir); err != nil {
		return err
	}
	if opts.StateDir, err = absoluteIfSet(opts.StateDir); err != nil {
		return err
	}
	if opts.Identity == "" {
		if opts.Identity, err = enrol.Identity(opts.Dir); err != nil {
			return err
		}
	}
	changed, err := enrol.Join(cmd.Context(), opts)
	switch {
	case err != nil:
		return err
	case changed:
		fmt.Fprintf(e.stdout, "Joined as %s.\n\nNext, start the node unless it is running:\n  %s\n", opts.Identity, withConfig("mcod", opts.Dir, "server.cfg"))
	default:
		fmt.Fprintf(e.stdout, "Already joined as %s; nothing changed.\n", opts.Identity)
	}
	return nil
}
