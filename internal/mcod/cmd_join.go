package mcod

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
)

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
	cmd.Flags().StringVar(&opts.Identity, "identity", "",
		"join as `NAME` (default: the identity already configured, else this host's name)")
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
		fmt.Fprintf(e.stdout, "Joined as %s.\n\nNext, start the node unless it is running:\n  %s\n", opts.Identity,
			withConfig("mcod", opts.Dir, "server.cfg"))
	default:
		fmt.Fprintf(e.stdout, "Already joined as %s; nothing changed.\n", opts.Identity)
	}
	return nil
}
