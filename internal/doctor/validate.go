package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
)

// Validate checks what a node or a client reads at its start: keys, the pool
// of brokers and policies. It connects to nothing.
func (r *Report) Validate(cfg *config.Config) { r.validate(cfg) }

// validate returns how to log in to the brokers, or nil if there is no way.
func (r *Report) validate(cfg *config.Config) (login *bus.Options) {
	if cfg.Role() == config.Broker {
		return nil
	}
	warn := func(text string) { r.Warn("keys", text, "docs/providers.md describes the setting") }
	if config.Connector.Get(cfg) == "nats" {
		login = r.login(cfg, warn)
	}
	if legacy.Enabled(cfg) {
		if err := legacy.Check(cfg, warn); err != nil {
			r.Fail("keys", err.Error(), "correct what it names; mco migrate says what MCollective's settings need")
		}
	}
	if cfg.Role() == config.Node {
		r.policies(cfg)
	}
	return login
}

func (r *Report) login(cfg *config.Config, warn func(string)) *bus.Options {
	claim := protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller}}
	fix := "correct what it names; an administrator makes an operator's files with mco cert issue"
	if cfg.Role() == config.Node {
		// This instance never registers, so the running node keeps its place.
		claim = protocol.Claim{
			Peer:     protocol.Peer{Kind: protocol.KindNode, Name: config.Identity.Get(cfg)},
			Instance: protocol.NewID(), Collectives: config.Collectives.Get(cfg),
		}
		fix = "correct what it names, or have mcod join TOKEN make the node's keys"
		if !protocol.ValidName(claim.Name) {
			r.Fail("configuration", fmt.Sprintf("%q cannot be an identity", claim.Name), "set identity, to letters, digits and _ . -, in "+cfg.File())
			return nil
		}
	} else {
		warn = func(string) {} // A client's only warning here is of expiry, which has its own check.
	}
	provider, err := trust.Provider(cfg, trust.Options{Warn: warn})
	var endpoints []bus.Endpoint
	if err == nil {
		endpoints, err = trust.Endpoints(cfg)
	}
	if err != nil {
		if errors.Is(err, fs.ErrPermission) {
			fix = "run this as the user who owns the file"
		}
		r.Fail("keys", err.Error(), fix)
		return nil
	}
	r.OK("keys", fmt.Sprintf("signs as %s, under %s", provider.Name(), provider.Scheme()))
	if len(endpoints) == 0 {
		r.Fail("configuration", "no broker is configured", "set plugin.nats.pool.1.host in "+cfg.File())
		return nil
	}
	if claim.Kind == protocol.KindCaller {
		_, claim.Name, _ = strings.Cut(provider.Name(), "=")
	}
	return &bus.Options{Endpoints: endpoints, Claim: claim}
}

func policyDir(cfg *config.Config) string { return filepath.Join(cfg.Dir(), "policies") }

func (r *Report) policies(cfg *config.Config) {
	const check = "policies"
	if !config.Authorization.Get(cfg) {
		r.Warn(check, "rpcauthorization is off, so every verified caller may run every action", "write policies, then remove the setting at "+cfg.Source(config.Authorization))
		return
	}
	dir, before := policyDir(cfg), len(r.Findings)
	files, problems, err := policies.Check(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Fail(check, err.Error(), "let the daemon's user read "+dir)
		return
	}
	for _, p := range problems {
		if p.Warning {
			p.Warning = false // The finding's level says so.
			r.Warn(check, p.String(), "see that the line means what you intend; mco policy check explains a decision")
		} else {
			r.Fail(check, p.String(), "correct it; until then the file denies every request")
		}
	}
	if key := config.PolicyAllowUnconfigured; key.Get(cfg) {
		r.Warn(check, "every verified caller may use an agent that has no policy", "write policies, then remove the setting at "+cfg.Source(key))
	} else if len(files) == 0 {
		r.Warn(check, "there is no policy in "+dir+", so every action but ping is denied", "write AGENT.policy there, as docs/policies.md shows")
	}
	r.okSince(before, check, "every file in "+dir+" is valid")
}
