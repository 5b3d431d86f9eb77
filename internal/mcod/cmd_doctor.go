package mcod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"example.org/muster/broker"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
)

func newDoctorCommand(e *env, short string, roles ...config.Role) *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: short, Args: cobra.NoArgs,
		Long: short + `.
It checks the configuration, keys, file permissions, certificates, policies, facts,
names, the network and the clock, and gives a fix for each finding. It is safe
beside a running daemon, and exits 2 if it finds a problem.`,
	}
	asJSON := cmd.Flags().BoolP("json", "j", false, "print one JSON document")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var report doctor.Report
		for _, role := range e.configuredRoles(roles) {
			if cfg := e.loadForDoctor(cmd.Context(), &report, role); cfg != nil {
				report.Examine(cmd.Context(), cfg)
			}
		}
		if *asJSON {
			document, err := json.MarshalIndent(report.Findings, "", "  ")
			if err != nil {
				return err
			}
			fmt.Fprintf(e.stdout, "%s\n", printable.JSON(document))
		} else {
			report.Print(e.stdout, func(_ doctor.Level, text string) string { return text })
		}
		return exitStatus(report.ExitCode())
	}
	return cmd
}

// configuredRoles returns the roles that this host has a configuration for, or the
// first role if it has none. With --config, the file's contents decide the role.
func (e *env) configuredRoles(roles []config.Role) (found []config.Role) {
	if e.configFile != "" {
		cfg, err := e.load(config.Node, nil)
		if err == nil && isBrokerOnly(cfg) {
			return []config.Role{config.Broker}
		}
		return roles[:1]
	}
	for _, role := range roles {
		_, err := e.load(role, nil)
		if _, missing := errors.AsType[*config.NotFoundError](err); !missing {
			found = append(found, role)
		}
	}
	if len(found) == 0 {
		return roles[:1]
	}
	return found
}

// loadForDoctor loads a configuration, and also validates any broker settings in
// it. Package doctor cannot do that, because mco links it and must not link the
// broker.
func (e *env) loadForDoctor(ctx context.Context, report *doctor.Report, role config.Role) *config.Config {
	cfg := report.Load(ctx, role, func() (*config.Config, error) {
		cfg, err := e.load(role, nil)
		if err != nil || role != config.Node || !runsBroker(cfg) {
			return cfg, err
		}
		return e.withBroker(cfg, net.JoinHostPort(config.BrokerHost.Get(cfg), cfg.Text(config.BrokerPort)))
	})
	if cfg != nil && runsBroker(cfg) {
		addWarning := func(_ *zerolog.Event, _ zerolog.Level, message string) {
			report.Warn("broker", message, "docs/security.md describes the setting; mcod init writes safe ones")
		}
		warnings := zerolog.New(io.Discard).Level(zerolog.WarnLevel).Hook(zerolog.HookFunc(addWarning))
		if err := broker.Check(cfg, warnings); err != nil {
			report.Fail("broker", err.Error(), "correct what it names; mcod init writes a broker's settings and keys")
		}
	}
	if cfg != nil && role == config.Node {
		return withStoredBundle(report, cfg)
	}
	return cfg
}

// isBrokerOnly reports whether a file that was loaded as a node's has broker
// settings, and none that a node could connect with.
func isBrokerOnly(cfg *config.Config) bool {
	canConnect := runsBroker(cfg) || len(config.NATSPool.Members(cfg)) > 0 || cfg.LegacyConnector() != ""
	return len(cfg.Sub("broker")) > 0 && !canConnect
}
