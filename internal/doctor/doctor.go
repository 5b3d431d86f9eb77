// Package doctor checks one host's configuration, files and connections, and says how to fix each
// problem that it finds. Start at [Report.Load] and [Report.Examine].
package doctor

import (
	"context"
	"errors"
	"strings"

	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
)

// Load reads a role's configuration and resolves its secrets. It returns nil if
// that fails. The findings that follow belong to this role.
func (r *Report) Load(ctx context.Context, role config.Role, load func() (*config.Config, error)) *config.Config {
	r.role = role
	cfg, err := load()
	if missing, ok := errors.AsType[*config.NotFoundError](err); ok {
		r.Fail("configuration", "there is none; looked for "+strings.Join(missing.Tried, ", "),
			"name a file with --config, or make one: mco init starts a fleet, "+
				"mcod init sets up its broker, and mcod join TOKEN each node")
		return nil
	}
	if err != nil {
		r.Fail("configuration", err.Error(), "correct what it names; docs/configuration.md describes each key")
		return nil
	}
	for _, warning := range cfg.Warnings() {
		r.Warn("configuration", warning, "correct the line, or remove it")
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		r.Fail("secrets", err.Error(), "run mcod secrets check, which tries each profile")
		return nil
	}
	r.OK("configuration", "read "+strings.Join(cfg.Files(), ", "))
	return cfg
}

// Examine runs [Report.Validate], then checks what can go wrong while the configuration stays the
// same: permissions, certificate expiry, facts and the network. It changes nothing.
func (r *Report) Examine(ctx context.Context, cfg *config.Config) {
	login := r.validate(cfg)
	r.permissions(cfg)
	r.certificates(cfg)
	if cfg.Role() == config.Node {
		r.facts(ctx, cfg)
	}
	if runsBroker(cfg) {
		r.adminKeys(cfg)
		r.listeners(ctx, cfg)
	}
	if login != nil {
		r.brokers(ctx, cfg, login)
	}
	if connector := cfg.LegacyConnector(); connector != "" && cfg.Role() != config.Broker {
		r.middleware(ctx, cfg, connector)
	}
}

// runsBroker reports whether cfg is for a broker, or for a node with an embedded one.
func runsBroker(cfg *config.Config) bool {
	return cfg.Role() == config.Broker || cfg.Role() == config.Node && config.BrokerEmbedded.Get(cfg)
}
