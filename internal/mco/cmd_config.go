package mco

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/config"
)

func configShowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "show [KEY]", Short: "Print each setting with its file and line", Args: takes(0, 1),
		Example: "  mco config show\n  mco config show plugin.nats\n  mco config show --role node",
	}
	asJSON := addJSONFlag(cmd)
	named := cmd.Flags().String("role", "", "read the files of this `ROLE`: client, node or broker (default: by the name of --config)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		role, known := map[string]config.Role{"": roleOf(a.configFile), "client": config.Client, "node": config.Node, "broker": config.Broker}[*named]
		if !known {
			return usageError(cmd, fmt.Errorf("unknown role %q; there are client, node and broker", *named))
		}
		cfg, err := a.configOf(role)
		if err != nil {
			return err
		}
		settings := cfg.Settings()
		if len(args) > 0 {
			if settings, err = settingsBelow(settings, args[0]); err != nil {
				return err
			}
		}
		if *asJSON {
			return a.printJSON(settings)
		}
		// A few long paths would otherwise push every source off the screen.
		const column = 56
		var given, defaults strings.Builder
		for _, s := range settings {
			b := &given
			if s.Source == "default" {
				b = &defaults
			}
			fmt.Fprintf(b, "%-*s  %s\n", column, printable.Line(s.Key+" = "+s.Value), a.stdout.paint(faint, "# "+printable.Line(s.Source)))
		}
		return a.paragraph(strings.Trim(given.String()+"\n"+defaults.String(), "\n") + "\n")
	}
	return cmd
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

// settingsBelow keeps the setting key, and those whose names go on from it with a dot.
func settingsBelow(settings []config.Setting, key string) ([]config.Setting, error) {
	var keys []string
	settings = slices.DeleteFunc(settings, func(s config.Setting) bool {
		keys = append(keys, s.Key)
		return !strings.HasPrefix(s.Key+".", strings.TrimSuffix(key, ".")+".")
	})
	if len(settings) == 0 {
		return nil, fmt.Errorf("%s has no value%s", key, suggest.Hint(key, keys))
	}
	return settings, nil
}
