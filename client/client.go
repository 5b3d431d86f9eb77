// Package client runs actions on a Muster fleet, and reports an outcome for every target.
// mco is built on it. docs/go-api.md has examples, and says which names are stable.
//
// Use [Connect], then [Client.Call] with a [Request]. Each target's [Result] is passed to
// an [Observer] as it arrives, and the [Summary] says how the call ended. [Client.Prepare]
// lets you look at the targets before anything runs.
//
// An error from a call means that nothing was sent. Text from nodes has a verified
// signature, but is not escaped for display.
package client

import (
	"context"
	"sync/atomic"
	"time"

	"example.org/muster/internal/caller"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/legacy"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/transport"
)

// Options configure a [Client]. The zero value reads the configuration that mco
// would.
type Options struct {
	// ConfigFile is read instead of client.cfg, as with --config.
	ConfigFile string
	// Settings are configuration keys that override the files.
	Settings map[string]string
	// Getenv reads the environment; nil means os.Getenv.
	Getenv func(string) string
	// Passphrase is called if the caller's key is encrypted.
	Passphrase func(prompt string) ([]byte, error)
	// Warn receives warnings. It may be called concurrently.
	Warn func(string)
	// Alert, unless nil, receives instead of Warn the warnings that matter even if every
	// target is ok: that a host was not called, because another has the same identity.
	Alert func(string)
	// ProposeOnly makes [Plan.Run] refuse every call that can change things.
	ProposeOnly bool
}

// A Client is a connection to a fleet as one caller. It is safe for concurrent
// use, and reconnects by itself.
type Client struct {
	cfg         *config.Config
	warn, alert func(string)
	transport   transport.Transport
	locks       heldLocks
	sent        atomic.Bool
	proposeOnly bool
	reason      atomic.Pointer[string]
	isFork      bool
}

// Connect reads the configuration and connects to a broker.
func Connect(ctx context.Context, opts Options) (*Client, error) {
	cfg, err := config.Load(config.Options{
		Role: config.Client, File: opts.ConfigFile, Getenv: opts.Getenv, Overrides: opts.Settings,
	})
	if err != nil {
		return nil, err
	}
	if opts.Warn != nil {
		for _, warning := range cfg.Warnings() {
			opts.Warn(warning)
		}
	}
	return ConnectWith(ctx, cfg, opts)
}

// ConnectWith is [Connect] for Muster's own commands, which have loaded the configuration
// already. It resolves the secret references in cfg, and ignores ConfigFile, Settings
// and Getenv in opts.
func ConnectWith(ctx context.Context, cfg *config.Config, opts Options) (*Client, error) {
	c := &Client{cfg: cfg, warn: opts.Warn, proposeOnly: opts.ProposeOnly}
	if c.warn == nil {
		c.warn = func(string) {}
	}
	err := secrets.ResolveConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c.alert = opts.Alert
	if c.alert == nil {
		c.alert = c.warn
	}
	user := trust.Options{Passphrase: opts.Passphrase, Warn: c.warn}
	if config.Connector.Get(cfg) == "nats" {
		c.transport, err = caller.Connect(ctx, cfg, user)
	} else {
		c.transport, err = legacy.Connect(ctx, cfg, user)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close disconnects. It does nothing to a client from [Client.Fork].
func (c *Client) Close() {
	if !c.isFork {
		c.transport.Close()
	}
}

// Fork returns a client on the same connection that has its own locks, reason and [Client.Sent], so
// that unrelated runs can go on side by side. Unless warn is nil, it receives the warnings about the
// fork's selections and calls.
func (c *Client) Fork(warn func(string)) *Client {
	fork := &Client{
		cfg: c.cfg, warn: c.warn, alert: c.alert, transport: c.transport, proposeOnly: c.proposeOnly, isFork: true,
	}
	if warn != nil {
		fork.warn, fork.alert = warn, warn
	}
	return fork
}

// Caller returns the id that nodes know this client by, such as "cert=alice".
func (c *Client) Caller() string { return c.transport.Caller() }

// Sent reports whether the client has run a plan, cancelled a job or removed a node from
// the roster. Until then, repeating its work runs nothing twice.
func (c *Client) Sent() bool { return c.sent.Load() }

// Prepare selects a request's targets and checks its inputs. No action runs
// until [Plan.Run].
func (c *Client) Prepare(ctx context.Context, req Request) (*Plan, error) {
	scope := transport.Scope{Actions: []string{req.Agent + " " + req.Action}, Once: true}
	if req.isPush() {
		scope = pushScope()
	}
	session := &Session{client: c, transport: c.transport.Begin(scope)}
	return session.Prepare(ctx, req)
}

// Call prepares a request and runs it. See [Client.Prepare] and [Plan.Run].
func (c *Client) Call(ctx context.Context, req Request, obs Observer) (Summary, error) {
	plan, err := c.Prepare(ctx, req)
	if err != nil {
		return Summary{}, err
	}
	return plan.Run(ctx, obs)
}

// Find returns the nodes that match a selection.
func (c *Client) Find(ctx context.Context, sel Selection) (Found, error) {
	return c.Session().Find(ctx, sel)
}

// duration returns d, or the configured default if d is zero.
func (c *Client) duration(d time.Duration, key config.Duration) time.Duration {
	if d == 0 {
		return key.Get(c.cfg)
	}
	return d
}
