// Package client runs actions on a Muster fleet, and accounts for every target.
// It is the API on which mco is built.
//
// [Connect], then [Client.Call] with a [Request]. Each target's [Result] is
// passed to an [Observer] as it arrives, and the [Summary] says how the call
// ended. [Client.Prepare] splits a call in two, to look at its targets first.
//
// An error from a call means that nothing was sent. Text that comes from nodes
// is verified to be theirs, but is not escaped for display.
package client

import (
	"context"
	"errors"
	"time"

	"example.org/muster/internal/caller"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/transport"
)

// Options configure a [Client]. The zero value reads the configuration that mco
// would.
type Options struct {
	// ConfigFile takes the place of client.cfg, as --config does.
	ConfigFile string
	// Settings are configuration keys that win over the files.
	Settings map[string]string
	// Getenv reads the environment; nil means os.Getenv.
	Getenv func(string) string
	// Passphrase asks for that of the caller's key, if it needs one.
	Passphrase func(prompt string) ([]byte, error)
	// Warn is told what is odd but stops nothing. It may be called concurrently.
	Warn func(string)
}

// A Client is a connection to a fleet as one caller. It is safe for concurrent
// use, and reconnects by itself.
type Client struct {
	cfg  *config.Config
	warn func(string)
	wire transport.Transport
	nats *caller.Caller // The same as wire, unless that is MCollective's.
}

// Connect reads the configuration and connects to a broker.
func Connect(ctx context.Context, opts Options) (*Client, error) {
	cfg, err := config.Load(config.Options{Role: config.Client, File: opts.ConfigFile, Getenv: opts.Getenv, Overrides: opts.Settings})
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg, warn: opts.Warn}
	if c.warn == nil {
		c.warn = func(string) {}
	}
	for _, w := range cfg.Warnings() {
		c.warn(w)
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return nil, err
	}
	user := trust.Options{Passphrase: opts.Passphrase, Warn: c.warn}
	if config.Connector.Get(cfg) == "nats" {
		c.nats, err = caller.Connect(ctx, cfg, user)
		c.wire = c.nats
	} else {
		c.wire, err = connectLegacy(ctx, cfg, user)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close disconnects.
func (c *Client) Close() { c.wire.Close() }

// Caller returns the id that nodes know this client by, such as "cert=alice".
func (c *Client) Caller() string { return c.wire.Caller() }

// broker returns the connection for what only a Muster broker can do.
func (c *Client) broker() (*caller.Caller, error) {
	if c.nats == nil {
		return nil, errors.New("this needs a Muster broker; MCollective's middleware has no roster or store")
	}
	return c.nats, nil
}

// Prepare selects a request's targets and checks its inputs. No action runs
// until [Plan.Run].
func (c *Client) Prepare(ctx context.Context, req Request) (*Plan, error) {
	scope := transport.Scope{Actions: []string{req.Agent + " " + req.Action}, Once: true}
	return (&Session{c, c.wire.Begin(scope)}).Prepare(ctx, req)
}

// Call is Prepare, then Run.
func (c *Client) Call(ctx context.Context, req Request, obs Observer) (Summary, error) {
	plan, err := c.Prepare(ctx, req)
	if err != nil {
		return Summary{}, err
	}
	return plan.Run(ctx, obs)
}

// Find returns the connected nodes that a selection means.
func (c *Client) Find(ctx context.Context, sel Selection) (Found, error) {
	return c.Session().Find(ctx, sel)
}

// A Session makes many calls under one signature of the caller, whose key may
// be on a token that wants a touch. It is safe for concurrent use.
type Session struct {
	client *Client
	wire   transport.Session
}

// Session returns a session for the given actions, each written "AGENT ACTION".
// On its first call the caller signs a grant, for those actions alone, to a key
// that lives in this process. A grant lasts a day, or as long as a call needs,
// and is then signed anew.
func (c *Client) Session(actions ...string) *Session {
	return &Session{c, c.wire.Begin(transport.Scope{Actions: actions})}
}

// Call is as [Client.Call].
func (s *Session) Call(ctx context.Context, req Request, obs Observer) (Summary, error) {
	plan, err := s.Prepare(ctx, req)
	if err != nil {
		return Summary{}, err
	}
	return plan.Run(ctx, obs)
}

// duration returns d, or the configured default if d is zero.
func (c *Client) duration(d time.Duration, key config.Duration) time.Duration {
	if d == 0 {
		return key.Get(c.cfg)
	}
	return d
}
