package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// Validate checks what a node or a client reads when it starts: its keys, its pool of brokers and
// its policies, and who can change a daemon's files. It makes no connection.
func (r *Report) Validate(cfg *config.Config) {
	if cfg.Role() != config.Client {
		r.trusted(cfg)
	}
	r.validate(cfg)
}

// validate checks the keys, the pool and the policies. It also returns the options for logging in to the brokers, or nil if
// logging in is impossible.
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
		r.callerKeys(cfg)
		r.policies(cfg)
	}
	return login
}

func (r *Report) login(cfg *config.Config, warn func(string)) *bus.Options {
	claim := protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller}}
	fix := "correct what it names; an administrator makes an operator's files with mco cert issue"
	if cfg.Role() == config.Node {
		// This connection never registers, so it does not displace the running node from the roster.
		claim = protocol.Claim{
			Peer:     protocol.Peer{Kind: protocol.KindNode, Name: config.Identity.Get(cfg)},
			Instance: protocol.NewID(), Collectives: config.Collectives.Get(cfg),
		}
		fix = "correct what it names, or have mcod join TOKEN make the node's keys"
		if !protocol.ValidName(claim.Name) {
			r.Fail("configuration", fmt.Sprintf("%q cannot be an identity", claim.Name),
				"set identity, to letters, digits and _ . -, in "+cfg.File())
			return nil
		}
	} else {
		warn = func(string) {} // A client's only warning is about expiry, which is checked separately.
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
	signs := fmt.Sprintf("signs as %s, under %s", provider.Name(), provider.Scheme())
	if holder, ok := provider.(security.KeyHolder); ok && cfg.Role() == config.Client {
		for _, fingerprint := range holder.Fingerprints() {
			signs += ", with key=" + fingerprint
		}
	}
	r.OK("keys", signs)
	if len(endpoints) == 0 {
		r.Fail("configuration", "no broker is configured", "set plugin.nats.pool.1.host in "+cfg.File())
		return nil
	}
	if claim.Kind == protocol.KindCaller {
		_, claim.Name, _ = strings.Cut(provider.Name(), "=")
	}
	return &bus.Options{Endpoints: endpoints, Claim: claim}
}
