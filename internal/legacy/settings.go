// Package legacy lets Muster work beside MCollective 2: a node takes requests from
// its middleware through a [Listener], and mco sends them through a [Caller].
//
// Outside this directory only the files named for it, and keys_legacy.go, know
// anything of MCollective's protocol.
package legacy

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/legacy/stomp"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
	"example.org/muster/security/psk"
)

// Enabled reports whether cfg uses MCollective's middleware.
func Enabled(cfg *config.Config) bool { return cfg.LegacyConnector() != "" }

// Check reports what would keep cfg from using the middleware, without connecting.
func Check(cfg *config.Config, warn func(string)) error {
	_, _, err := settings(cfg, trust.Options{Warn: warn})
	return err
}

func settings(cfg *config.Config, user trust.Options) (*wire.Security, middleware.Options, error) {
	security, err := newSecurity(cfg, user.Warn)
	if err != nil {
		return nil, middleware.Options{}, err
	}
	options, err := linkOptions(cfg, user)
	return security, options, err
}

func newSecurity(cfg *config.Config, warn func(string)) (*wire.Security, error) {
	switch scheme := cfg.String("legacy.securityprovider"); scheme {
	case "psk":
		return pskSecurity(cfg, warn)
	case "ssl":
		return sslSecurity(cfg)
	case "sshkey":
		return nil, fmt.Errorf("%s: sshkey is refused on %s: there its signature does not cover the request, so it authenticates nothing. "+
			"It is sound on NATS; run `mco migrate %s`", cfg.Source("securityprovider"), cfg.LegacyConnector(), cfg.Dir())
	default:
		return nil, fmt.Errorf("%s: %s does not work on %s; set legacy.securityprovider to psk or ssl", cfg.Source("securityprovider"), scheme, cfg.LegacyConnector())
	}
}

func pskSecurity(cfg *config.Config, warn func(string)) (*wire.Security, error) {
	key := "plugin.psk"
	if cfg.IsSet("legacy.psk") {
		key = "legacy.psk"
	}
	if err := trust.Require(cfg, key); err != nil {
		return nil, err
	}
	if WellKnown(cfg.String(key)) {
		warn(fmt.Sprintf("%s: %s is a well-known key, so whoever can reach the middleware commands the fleet; NATS will refuse it", cfg.Source(key), key))
	}
	// The caller is named as on NATS, so that one policy serves both.
	named, err := psk.New(psk.Options{Key: rand.Text(), CallerType: cfg.String("plugin.psk.callertype"), Identity: cfg.String("identity")})
	if err != nil {
		return nil, err
	}
	return wire.PSK(cfg.String(key), named.Name()), nil
}

// WellKnown reports whether a shared key is one that is refused on NATS.
func WellKnown(key string) bool {
	_, err := psk.New(psk.Options{Key: key, Node: "any"})
	return err != nil
}

func sslSecurity(cfg *config.Config) (*wire.Security, error) {
	needed := []string{"plugin.ssl_client_private", "plugin.ssl_client_public", "plugin.ssl_server_public"}
	files := wire.SSLFiles{Server: cfg.Path(needed[2])}
	if cfg.Role() == config.Node {
		needed = []string{"plugin.ssl_server_private", "plugin.ssl_server_public", "plugin.ssl_client_cert_dir"}
		files = wire.SSLFiles{ClientDir: cfg.Path(needed[2])}
	}
	if err := trust.Require(cfg, needed...); err != nil {
		return nil, err
	}
	files.Private, files.Public = cfg.Path(needed[0]), cfg.Path(needed[1])
	if cfg.String("plugin.ssl_serializer") == "yaml" {
		return wire.SSL(files, plain.YAML{})
	}
	return wire.SSL(files, plain.Marshal{})
}

func linkOptions(cfg *config.Config, user trust.Options) (middleware.Options, error) {
	o := middleware.Options{Identity: cfg.String("identity"), DialTimeout: 30 * time.Second, MinDelay: 100 * time.Millisecond, MaxDelay: 10 * time.Second}
	connector := cfg.LegacyConnector()
	prefix := "plugin." + connector
	if connector == "redis" {
		o.Pool = []middleware.Server{&middleware.Redis{
			Address: trust.Address(cfg, prefix), Password: cfg.String(prefix + ".password"), Database: cfg.Int(prefix + ".db"),
		}}
		return o, nil
	}

	o.Randomize, o.DialTimeout = cfg.Bool(prefix+".randomize"), cmp.Or(cfg.Duration(prefix+".connect_timeout"), o.DialTimeout)
	o.MinDelay, o.MaxDelay = cfg.Duration(prefix+".initial_reconnect_delay"), cfg.Duration(prefix+".max_reconnect_delay")
	var typed []byte
	for _, member := range cfg.Pool(prefix + ".pool") {
		server, err := stompServer(cfg, prefix, member)
		if err == nil && server.Passcode == "" && cfg.Bool(prefix+".prompt_password") && user.Passphrase != nil {
			if typed == nil {
				typed, err = user.Passphrase("Password for the middleware: ")
			}
			server.Passcode = string(typed)
		}
		if err != nil {
			return o, err
		}
		o.Pool = append(o.Pool, server)
	}
	if len(o.Pool) == 0 {
		return o, trust.Require(cfg, prefix+".pool.1.host")
	}
	return o, nil
}

func stompServer(cfg *config.Config, prefix, member string) (*middleware.Stomp, error) {
	server := &middleware.Stomp{
		Options: stomp.Options{
			Address: trust.Address(cfg, member), Login: cfg.String(member + ".user"), Passcode: cfg.String(member + ".password"),
			VirtualHost: cfg.String(prefix + ".vhost"), AllowOld: cfg.Bool(prefix + ".stomp_1_0_fallback"),
			Heartbeat: cfg.Duration(prefix + ".heartbeat_interval"), MissedBeats: cfg.Int(prefix + ".max_hbread_fails"),
		},
		RabbitMQ: cfg.LegacyConnector() == "rabbitmq", Base64: cfg.Bool(prefix + ".base64"), Multiplex: cfg.Bool(prefix + ".agents_multiplex"),
		Priority: cfg.Int("plugin.activemq.priority"), ReplyExchange: cfg.Bool("plugin.rabbitmq.use_reply_exchange"),
	}
	if !cfg.Bool(member + ".ssl") {
		return server, nil
	}
	server.LoadTLS = func() (*tls.Config, error) { return loadTLS(cfg, member+".ssl") }
	if _, err := server.LoadTLS(); err != nil {
		return nil, fmt.Errorf("%s: %s.ssl: %w", cfg.Source(member+".ssl"), member, err)
	}
	return server, nil
}

func loadTLS(cfg *config.Config, prefix string) (*tls.Config, error) {
	settings := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	files := cfg.Paths(prefix + ".ca")
	if len(files) == 0 {
		return nil, errors.New("TLS is always verified, so it needs " + prefix + ".ca")
	}
	for _, file := range files {
		authorities, err := pki.ReadCertificates(file)
		if err != nil {
			return nil, err
		}
		for _, ca := range authorities {
			settings.RootCAs.AddCert(ca)
		}
	}
	if cfg.IsSet(prefix+".cert") || cfg.IsSet(prefix+".key") {
		if err := trust.Require(cfg, prefix+".cert", prefix+".key"); err != nil {
			return nil, err
		}
		pair, err := tls.LoadX509KeyPair(cfg.Path(prefix+".cert"), cfg.Path(prefix+".key"))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cfg.Path(prefix+".cert"), err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}
