package mco

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/localuser"
	"example.org/muster/internal/base/shellword"
	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
)

type initOptions struct {
	dir, operator string
	port          int
}

func newInitCommand(a *app) *cobra.Command {
	var opts initOptions
	cmd := &cobra.Command{
		Use:   "init BROKER...",
		Short: "Start a fleet from the administrator's machine",
		Long: `Makes the keys that command a new fleet, which stay on this machine, a starter
bundle of policies, and the file broker.setup, from which "mcod init --from" sets
up the first broker. Each BROKER is a name or an address of that broker, and nodes
get the first. Running it again changes nothing.`,
		Example: "  mco init first.example.com --operator alice",
		Args:    cobra.MinimumNArgs(1),
		RunE:    runWith(a, &opts, runInit),
	}
	cmd.Flags().StringVar(&opts.operator, "operator", "", "your `NAME` as a caller (default: the local user's)")
	cmd.Flags().StringVar(&opts.dir, "dir", "", "write to `DIR` (default ~/.muster)")
	cmd.Flags().IntVar(&opts.port, "port", 4222, "the broker's `PORT`")
	return cmd
}

func runInit(_ context.Context, a *app, opts initOptions, hosts []string) error {
	if opts.dir == "" && a.configFile != "" {
		opts.dir = filepath.Dir(a.configFile)
	}
	dir := cmp.Or(opts.dir, config.UserDir(a.getenv))
	if dir == "" {
		return errors.New("there is no home directory; name a directory with --dir")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if opts.operator == "" {
		opts.operator, err = localuser.Name()
		if err != nil {
			return fmt.Errorf("%w; name the operator with --operator", err)
		}
	}
	broker := enrol.BrokerOptions{Dir: dir, Hosts: hosts, Port: opts.port}
	made, err := enrol.InitAdmin(broker, opts.operator)
	if err != nil {
		return err
	}
	if !made {
		fmt.Fprintf(a.stdout, "%s already holds this fleet; nothing changed.\n", dir)
		return nil
	}
	fmt.Fprintf(a.stdout, `Made a fleet for the broker %s, and its administrator, %s.
%s commands the fleet. Back it up, and never copy it to a server.
%s holds the fleet's policies. Edit them, then run mco bundle push.

Next, copy only this file to the broker's host, over a secure channel:
  %s
and run there, as root:
  mcod init --from %s
`, broker.Address(), opts.operator, filepath.Join(dir, "admin"), filepath.Join(dir, enrol.StarterBundle),
		filepath.Join(dir, enrol.BrokerSetupFile), enrol.BrokerSetupFile)

	file := filepath.Join(dir, "client.cfg")
	found, err := config.Load(config.Options{Role: config.Client, Getenv: a.getenv})
	if err != nil || found.File() != file || len(found.Files()) > 1 {
		fmt.Fprintf(a.stdout, "\nTo have mco use this fleet, and no other settings:\n  export MCO_CONFIG=%s\n",
			shellword.Join(file))
	}
	return nil
}
