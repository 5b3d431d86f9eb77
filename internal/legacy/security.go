package legacy

import (
	"crypto/rand"
	"fmt"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/trust"
	"example.org/muster/security/psk"
)

func newSecurity(cfg *config.Config, warn func(string)) (*wire.Security, error) {
	switch scheme := config.LegacySecurityProvider.Get(cfg); scheme {
	case "psk":
		return pskSecurity(cfg, warn)
	case "ssl":
		return sslSecurity(cfg)
	case "sshkey":
		return nil, fmt.Errorf("%s: sshkey is refused on %s: there its signature does not cover the request, "+
			"so it authenticates nothing. It is sound on NATS; run `mco migrate %s`",
			cfg.Source(config.SecurityProvider), cfg.LegacyConnector(), cfg.Dir())
	default:
		return nil, fmt.Errorf("%s: %s does not work on %s; set legacy.securityprovider to psk or ssl",
			cfg.Source(config.SecurityProvider), scheme, cfg.LegacyConnector())
	}
}

func pskSecurity(cfg *config.Config, warn func(string)) (*wire.Security, error) {
	key := config.PSK
	if cfg.IsSet(config.LegacyPSK) {
		key = config.LegacyPSK
	}
	if err := trust.Require(cfg, key); err != nil {
		return nil, err
	}
	if WellKnown(key.Get(cfg)) {
		warn(fmt.Sprintf("%s: %s is a well-known key, so whoever can reach the middleware commands the fleet; "+
			"NATS will refuse it", cfg.Source(key), key))
	}
	// The caller has the same name as on NATS, so that one policy serves both.
	named, err := psk.New(psk.Options{
		Key: rand.Text(), CallerType: config.PSKCallerType.Get(cfg), Identity: config.Identity.Get(cfg),
	})
	if err != nil {
		return nil, err
	}
	return wire.PSK(key.Get(cfg), named.Name()), nil
}

// WellKnown reports whether a shared key is one that is refused on NATS.
func WellKnown(key string) bool {
	_, err := psk.New(psk.Options{Key: key, Node: "any"})
	return err != nil
}

func sslSecurity(cfg *config.Config) (*wire.Security, error) {
	private, public, peers := config.SSLClientPrivate, config.SSLClientPublic, config.SSLServerPublic
	files := wire.SSLFiles{Server: peers.Get(cfg)}
	if cfg.Role() == config.Node {
		private, public, peers = config.SSLServerPrivate, config.SSLServerPublic, config.SSLClientCertDir
		files = wire.SSLFiles{ClientDir: peers.Get(cfg)}
	}
	if err := trust.Require(cfg, private, public, peers); err != nil {
		return nil, err
	}
	files.Private, files.Public = private.Get(cfg), public.Get(cfg)
	if config.SSLSerializer.Get(cfg) == "yaml" {
		return wire.SSL(files, plain.YAML{})
	}
	return wire.SSL(files, plain.Marshal{})
}
