// Package legacy lets Muster work beside MCollective 2. A client sends requests over
// MCollective's middleware through a [Caller]. Package listener is the node's end; it is
// separate so that a client links no node code.
//
// Outside this directory only the files named for it, and keys_legacy.go, know
// anything of MCollective's protocol.
package legacy

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/stomp"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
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

func linkOptions(cfg *config.Config, user trust.Options) (middleware.Options, error) {
	o := middleware.Options{
		Identity: config.Identity.Get(cfg), DialTimeout: 30 * time.Second, MinDelay: 100 * time.Millisecond,
		MaxDelay: 10 * time.Second,
	}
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
