// Package legacy lets Muster work beside MCollective 2. A client sends requests over
// MCollective's middleware through a [Caller]. Package listener is the node's end; it is
// separate so that a client links no node code.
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
	_, _, err := Settings(cfg, trust.Options{Warn: warn})
	return err
}

// Settings reads from cfg how to sign messages and how to reach the middleware.
func Settings(cfg *config.Config, user trust.Options) (*wire.Security, middleware.Options, error) {
	security, err := newSecurity(cfg, user.Warn)
	if err != nil {
		return nil, middleware.Options{}, err
	}
	options, err := linkOptions(cfg, user)
	return security, options, err
}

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
	named, err := psk.New(psk.Options{Key: rand.Text(), CallerType: config.PSKCallerType.Get(cfg), Identity: config.Identity.Get(cfg)})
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

func linkOptions(cfg *config.Config, user trust.Options) (middleware.Options, error) {
	o := middleware.Options{Identity: config.Identity.Get(cfg), DialTimeout: 30 * time.Second, MinDelay: 100 * time.Millisecond, MaxDelay: 10 * time.Second}
	connector := cfg.LegacyConnector()
	if connector == "redis" {
		o.Pool = []middleware.Server{&middleware.Redis{
			Address: cfg.RedisAddress(), Password: config.RedisPassword.Get(cfg), Database: config.RedisDB.Get(cfg),
		}}
		return o, nil
	}

	keys := config.StompOf(connector)
	o.Randomize, o.DialTimeout = keys.Randomize().Get(cfg), cmp.Or(keys.ConnectTimeout().Get(cfg), o.DialTimeout)
	o.MinDelay, o.MaxDelay = keys.InitialReconnectDelay().Get(cfg), keys.MaxReconnectDelay().Get(cfg)
	var typed []byte
	for _, member := range keys.Pool().Members(cfg) {
		server, err := stompServer(cfg, keys, member)
		if err == nil && server.Passcode == "" && keys.PromptPassword().Get(cfg) && user.Passphrase != nil {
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
		return o, trust.Require(cfg, keys.Pool().Member(1).Host())
	}
	return o, nil
}

func stompServer(cfg *config.Config, keys config.Stomp, member config.Member) (*middleware.Stomp, error) {
	server := &middleware.Stomp{
		Options: stomp.Options{
			Address: member.Address(cfg), Login: member.User().Get(cfg), Passcode: member.Password().Get(cfg),
			VirtualHost: keys.VirtualHost().Get(cfg), AllowOld: keys.Stomp10Fallback().Get(cfg),
			Heartbeat: keys.HeartbeatInterval().Get(cfg), MissedBeats: keys.MaxHeartbeatReadFails().Get(cfg),
		},
		RabbitMQ: cfg.LegacyConnector() == "rabbitmq", Base64: keys.Base64().Get(cfg), Multiplex: keys.AgentsMultiplex().Get(cfg),
		Priority: config.ActiveMQPriority.Get(cfg), ReplyExchange: config.RabbitMQUseReplyExchange.Get(cfg),
	}
	if !member.SSL().Get(cfg) {
		return server, nil
	}
	server.LoadTLS = func() (*tls.Config, error) { return loadTLS(cfg, member) }
	if _, err := server.LoadTLS(); err != nil {
		return nil, fmt.Errorf("%s: %s.ssl: %w", cfg.Source(member.SSL()), member, err)
	}
	return server, nil
}

func loadTLS(cfg *config.Config, member config.Member) (*tls.Config, error) {
	settings := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	files := member.SSLCA().Get(cfg)
	if len(files) == 0 {
		return nil, errors.New("TLS is always verified, so it needs " + member.SSLCA().Name())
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
	if cfg.IsSet(member.SSLCert()) || cfg.IsSet(member.SSLKey()) {
		if err := trust.Require(cfg, member.SSLCert(), member.SSLKey()); err != nil {
			return nil, err
		}
		pair, err := tls.LoadX509KeyPair(member.SSLCert().Get(cfg), member.SSLKey().Get(cfg))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", member.SSLCert().Get(cfg), err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}
