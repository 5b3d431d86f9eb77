package mco

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.org/muster/internal/mco/console"
)

type uiOptions struct {
	noOpen    bool
	address   string
	port      int
	playbooks string
}

func newUICommand(a *app) *cobra.Command {
	var opts uiOptions
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the console in a browser",
		Long: `Serves the web console on this machine's loopback address, with your own key, and
opens it in a browser. Each address that it prints signs one browser in, and the
next is then printed. Closing a tab stops nothing. Ctrl-C ends the console, and
acts as Ctrl-C on what it runs.`,
		Example: "  mco ui\n  mco ui --playbooks ./playbooks\n  mco ui --no-open --port 8420",
		Args:    takes(0, 0),
		RunE:    runWith(a, &opts, runUI),
	}
	cmd.Flags().BoolVar(&opts.noOpen, "no-open", false, "print the address, and open no browser")
	cmd.Flags().StringVar(&opts.address, "address", "127.0.0.1", "listen on this loopback `ADDRESS`")
	cmd.Flags().IntVar(&opts.port, "port", 0, "listen on this `PORT` and not on any free one")
	cmd.Flags().StringVar(&opts.playbooks, "playbooks", "", "offer the playbooks in this `DIR`")
	return cmd
}

func runUI(ctx context.Context, a *app, opts uiOptions, _ []string) error {
	if opts.playbooks != "" {
		if _, err := os.ReadDir(opts.playbooks); err != nil {
			return fmt.Errorf("--playbooks: %w", err)
		}
	}
	listener, err := console.Listen(opts.address, opts.port)
	if err != nil {
		return err
	}
	defer listener.Close()
	connect, err := a.connectInBackground(ctx)
	if err != nil {
		return err
	}
	defaults, err := a.defaultSelection(ctx)
	if err != nil {
		return err
	}
	server, err := console.New(console.Options{
		Fleet:   defaults,
		Connect: connect, Playbooks: opts.playbooks, ConfigFile: a.configFile, Stop: a.stop, Warn: a.warn,
		Format: a.consoleFormat,
	})
	if err != nil {
		return err
	}
	a.enableGracefulStop()

	var printNext func()
	printNext = func() {
		fmt.Fprintln(a.stderr, "A browser has signed in. The address for another is:")
		fmt.Fprintln(a.stdout, server.NewAddress(listener.Addr(), printNext))
	}
	fmt.Fprintln(a.stderr, "The console runs until Ctrl-C. This address signs one browser in:")
	fmt.Fprintln(a.stdout, server.NewAddress(listener.Addr(), printNext))
	if !opts.noOpen {
		if err := a.openBrowser(func(used func()) string { return server.NewAddress(listener.Addr(), used) }); err != nil {
			a.warn("no browser was opened: " + err.Error())
		}
	}
	return server.Serve(ctx, listener)
}
