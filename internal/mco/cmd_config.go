package mco

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/config"
)

func newConfigCommand(a *app) *cobra.Command {
	return parent("config", "Look at the configuration", newConfigShowCommand(a))
}

type configShowOptions struct {
	role string
	json bool
}

func newConfigShowCommand(a *app) *cobra.Command {
	var opts configShowOptions
	cmd := &cobra.Command{
		Use:     "show [KEY]",
		Short:   "Print each setting with its file and line",
		Example: "  mco config show\n  mco config show plugin.nats\n  mco config show --role node",
		Args:    takes(0, 1),
		RunE:    runWith(a, &opts, runConfigShow),
	}
	addJSONFlag(cmd, &opts.json)
	cmd.Flags().StringVar(&opts.role, "role", "",
		"read the files of this `ROLE`: client, node or broker (default: by the name of --config)")
	return cmd
}

func runConfigShow(_ context.Context, a *app, opts configShowOptions, args []string) error {
	roles := map[string]config.Role{
		"":       roleOf(a.configFile),
		"client": config.Client,
		"node":   config.Node,
		"broker": config.Broker,
	}
	role, known := roles[opts.role]
	if !known {
		return usageError(fmt.Errorf("unknown role %q; there are client, node and broker", opts.role))
	}
	cfg, err := a.configOf(role)
	if err != nil {
		return err
	}
	settings := cfg.Settings()
	if len(args) > 0 {
		settings, err = settingsBelow(settings, args[0])
		if err != nil {
			return err
		}
	}
	if opts.json {
		return a.printJSON(settings)
	}
	return a.paragraph(a.settingsText(settings))
}

// settingsText lists the settings from files, then the defaults, each with its source.
func (a *app) settingsText(settings []config.Setting) string {
	// The column has a fixed width, so that a few long paths do not push every source off the screen.
	const settingWidth = 56
	var given, defaults string
	for _, s := range settings {
		setting := table.PadRight(printable.Line(s.Key+" = "+s.Value), settingWidth)
		line := setting + "  " + a.stdout.paint(faint, "# "+printable.Line(s.Source)) + "\n"
		if s.Source == "default" {
			defaults += line
		} else {
			given += line
		}
	}
	return strings.Trim(given+"\n"+defaults, "\n") + "\n"
}

func roleOf(file string) config.Role {
	switch filepath.Base(file) {
	case "server.cfg":
		return config.Node
	case "broker.cfg":
		return config.Broker
	}
	return config.Client
}

// configOf reads --config, or this host's files, as a program of that role would.
func (a *app) configOf(role config.Role) (*config.Config, error) {
	if role == config.Client {
		return a.config()
	}
	cfg, err := config.Load(config.Options{Role: role, File: a.configFile, Getenv: a.getenv})
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings() {
		a.warn(warning)
	}
	return cfg, nil
}

// settingsBelow keeps the setting named key, and the settings whose names start with key and a dot.
func settingsBelow(settings []config.Setting, key string) ([]config.Setting, error) {
	var keys []string
	settings = slices.DeleteFunc(settings, func(s config.Setting) bool {
		keys = append(keys, s.Key)
		return !strings.HasPrefix(s.Key+".", strings.TrimSuffix(key, ".")+".")
	})
	if len(settings) == 0 {
		return nil, fmt.Errorf("%s has no value%s", key, suggest.KeyHint(key, keys))
	}
	return settings, nil
}
