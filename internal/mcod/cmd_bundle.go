package mcod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/dirowner"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/config"
	"example.org/muster/internal/node"
	"example.org/muster/internal/node/bundlestore"
)

func newBundleCommand(e *env) *cobra.Command {
	status := &cobra.Command{Use: "status", Short: "Say which bundle this node has", Args: cobra.NoArgs}
	asJSON := status.Flags().BoolP("json", "j", false, "print one JSON document")
	status.RunE = func(*cobra.Command, []string) error { return e.bundleStatus(*asJSON) }
	reset := &cobra.Command{
		Use: "reset", Short: "Return this node to its own policies, agents, data and settings", Args: cobra.NoArgs,
		Long: `Return this node to its own policies, agents, data and settings.
It works whether or not the daemon is running. The node still takes later
bundles that its own policies allow; bundle.enabled = false stops that.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return e.bundleReset(cmd.Context()) },
	}
	cmd := &cobra.Command{Use: "bundle", Short: "Show or drop this node's bundle", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(status, reset)
	return cmd
}

// storedBundles returns the state as a daemon will have it once it has carried out a requested reset.
func storedBundles(store bundlestore.Store) (bundlestore.State, error) {
	state, err := store.Load()
	if err == nil && store.ResetRequested() {
		state = state.Reset()
	}
	return state, err
}

func (e *env) bundleStatus(asJSON bool) error {
	cfg, err := e.load(config.Node, nil)
	if err != nil {
		return err
	}
	store := bundlestore.Of(cfg)
	state, err := storedBundles(store)
	if err != nil {
		return err
	}
	enabled := config.BundleEnabled.Get(cfg)
	if asJSON {
		document, err := json.MarshalIndent(struct {
			bundle.Report
			Enabled bool `json:"enabled"`
		}{state.Report(), enabled}, "", "  ")
		fmt.Fprintf(e.stdout, "%s\n", printable.JSON(document))
		return err
	}
	say := func(format string, args ...any) { fmt.Fprintln(e.stdout, printable.Line(fmt.Sprintf(format, args...))) }
	switch current := state.Current; {
	case !enabled:
		say("This node uses its own files, because %s turns bundles off.", cfg.Source(config.BundleEnabled))
		return nil
	case current.Serial == 0:
		say("This node uses its own files.")
	default:
		say("This node has %v, which %s signed.", current.BundleID, current.Signer)
		say("It was installed at %s, in %s.", current.Installed.Time().Format(time.RFC3339), store.Dir(current.Serial))
	}
	if pending := state.Pending; pending.Serial != 0 {
		say("%s has installed %v, and has not confirmed it.", pending.Signer, pending.BundleID)
	}
	if state.Undone != "" {
		say("It is behind: %s.", state.Undone)
	}
	return nil
}

func (e *env) bundleReset(ctx context.Context) error {
	cfg, err := e.load(config.Node, nil)
	if err != nil {
		return err
	}
	store := bundlestore.Of(cfg)
	state, err := store.Load()
	if err != nil {
		return err
	}
	if state.Highest == 0 {
		fmt.Fprintln(e.stdout, "This node has never had a bundle.")
		return nil
	}
	if err := dirowner.Of(config.StateDir.Get(cfg)).Do(store.RequestReset); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for store.ResetRequested() {
		if !node.IsRunning(cfg) {
			fmt.Fprintln(e.stdout, "This node will use its own files when it starts.")
			return nil
		}
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return errors.New("the daemon has not yet returned to its own files; it keeps trying, and its log says why")
		}
	}
	fmt.Fprintln(e.stdout, "This node uses its own files.")
	return nil
}
