package mco

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/trust"
	"example.org/muster/security"
)

// A callerNames is what mco policy whoami prints.
type callerNames struct {
	Caller string   `json:"caller"`
	Keys   []string `json:"keys"`
}

func newPolicyWhoamiCommand(a *app) *cobra.Command {
	var opts jsonOptions
	cmd := &cobra.Command{
		Use:   "whoami",
		Short: "Print your caller id and your key, as policies name them",
		Long:  "It needs no connection. With an SSH agent, it prints each key that may sign. Under psk there is none.",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runPolicyWhoami),
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runPolicyWhoami(ctx context.Context, a *app, opts jsonOptions, _ []string) error {
	cfg, err := a.config()
	if err != nil {
		return err
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return err
	}
	provider, err := trust.Provider(cfg, trust.Options{Passphrase: a.passphrase, Warn: a.warn})
	if err != nil {
		return err
	}
	names := callerNames{Caller: provider.Name(), Keys: []string{}}
	if holder, ok := provider.(security.KeyHolder); ok {
		for _, fingerprint := range holder.Fingerprints() {
			names.Keys = append(names.Keys, "key="+fingerprint)
		}
	}
	if opts.json {
		return a.printJSON(names)
	}
	_, err = fmt.Fprintln(a.stdout, strings.Join(append([]string{names.Caller}, names.Keys...), "\n"))
	return err
}
