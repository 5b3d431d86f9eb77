package mcod

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/broker"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/doctor"
	"example.org/muster/internal/mcod/logging"
	"example.org/muster/internal/mcod/monitor"
	"example.org/muster/internal/node"
)

// A daemon is a running node, a running broker, or both.
type daemon struct {
	env *env
	// initial is the configuration that the daemon started with, and current is the
	// one that it applied last.
	initial, current *config.Config

	log           zerolog.Logger
	output        *logging.Output
	metrics       *monitor.Monitor
	broker        *broker.Broker // Nil without a broker.
	node          *node.Node     // Nil in a daemon that is only a broker.
	metricsServer *http.Server   // Nil without monitor.listen.
}

// A manager is what started the daemon: systemd, Windows or a person.
type manager interface {
	// reloads delivers each request to read the configuration again.
	reloads() <-chan struct{}
	// starting is called repeatedly while the daemon runs but is not yet ready.
	starting(reason string)
	// ready is called after the start and after each reload, even a failed one.
	ready()
	reloading()
	stopping()
	// runWatchdog sends keep-alive notifications to the manager until ctx ends. It
	// calls probe before each, so they stop if probe blocks.
	runWatchdog(ctx context.Context, probe func())
}

// serve runs a daemon in the foreground until ctx ends.
func (e *env) serve(ctx context.Context, role config.Role) error {
	if e.checkOnly {
		return e.check(ctx, role)
	}
	if e.replacedFile != "" {
		return errors.New("--replaces needs --check")
	}
	return e.serveManaged(ctx, role, newForeground(ctx))
}

func (e *env) serveManaged(ctx context.Context, role config.Role, m manager) error {
	d, err := e.start(ctx, role)
	if err != nil {
		return err
	}
	var failed <-chan struct{}
	if d.broker != nil {
		failed = d.broker.Done()
	}
	go m.runWatchdog(ctx, d.probe)
	for ready := false; ; {
		var again <-chan time.Time
		ready = ready || d.isReady(m)
		if ready {
			m.ready()
		} else {
			again = time.After(readinessInterval)
		}
		select {
		case <-again:
			continue
		case <-m.reloads():
			if ready {
				m.reloading()
			}
			d.reload(ctx)
			continue
		case <-ctx.Done():
		case <-failed:
		}
		m.stopping()
		d.log.Info().Msg("stopping")
		return d.stop()
	}
}

// readinessInterval is how often a daemon that is not ready asks its broker again.
const readinessInterval = 100 * time.Millisecond

// isReady reports whether the daemon's broker, if any, has its copy of the store. If
// not, it tells the manager why.
func (d *daemon) isReady(m manager) bool {
	if d.broker == nil {
		return true
	}
	status := d.broker.Status()
	if status.Starting {
		m.starting(status.StoreProblem)
	}
	return !status.Starting
}

// probe takes the daemon's main locks, so it blocks if the daemon is deadlocked.
func (d *daemon) probe() {
	if d.broker != nil {
		d.broker.Status()
	}
	if d.node != nil {
		d.node.Status()
	}
}

func runsBroker(cfg *config.Config) bool {
	return cfg.Role() == config.Broker || config.BrokerEmbedded.Get(cfg)
}

func (e *env) start(ctx context.Context, role config.Role) (_ *daemon, err error) {
	cfg, err := e.loadTrusted(role)
	if err != nil {
		return nil, err
	}
	d := &daemon{env: e, initial: cfg, current: cfg, metrics: monitor.New()}
	if d.log, d.output, err = logging.New(cfg, e.stderr); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.stop())
		}
	}()
	d.log.Info().Str("version", version.Release).Str("config", cfg.File()).Msgf("starting the %s", role)
	for _, warning := range cfg.Warnings() {
		d.log.Warn().Msg(warning)
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return nil, err
	}

	if runsBroker(cfg) {
		if d.broker, err = broker.StartWith(ctx, cfg, d.log, d.metrics); err != nil {
			return nil, err
		}
		d.metrics.AddBroker(d.broker)
	}
	if role == config.Node {
		own, err := d.nodeConfig(cfg)
		if err != nil {
			return nil, err
		}
		d.node, err = node.Start(ctx, node.Options{
			Config: own, Log: d.log, Agents: e.agents, Observer: d.metrics,
			OnConfig: d.output.SetLevel, CheckBundle: doctor.CheckTrusted,
		})
		if err != nil {
			return nil, err
		}
		d.metrics.AddNode(d.node, cfg)
	}
	if d.metricsServer, err = d.listen(cfg); err != nil {
		return nil, err
	}
	return d, nil
}

// listen starts the server for /metrics and /healthz. It returns nil if cfg does
// not set monitor.listen.
func (d *daemon) listen(cfg *config.Config) (*http.Server, error) {
	const key = config.MonitorListen
	if key.Get(cfg) == "" {
		return nil, nil
	}
	server, err := d.metrics.Listen(key.Get(cfg))
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", cfg.Source(key), key, err)
	}
	d.log.Info().Str("address", server.Addr).Msg("serving /metrics and /healthz")
	return server, nil
}

func (d *daemon) nodeConfig(cfg *config.Config) (*config.Config, error) {
	if d.broker == nil {
		return cfg, nil
	}
	return d.env.withBroker(cfg, d.broker.Address())
}

// withBroker configures a node to use its embedded broker, unless the node lists
// brokers of its own.
func (e *env) withBroker(cfg *config.Config, address string) (*config.Config, error) {
	if len(config.NATSPool.Members(cfg)) > 0 {
		return cfg, nil
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsUnspecified() {
		host = "127.0.0.1"
	}
	return e.load(config.Node, map[string]string{"plugin.nats.pool.1.host": host, "plugin.nats.pool.1.port": port})
}

// stop stops the node before the broker, so that the node's last results reach an
// embedded broker.
func (d *daemon) stop() (err error) {
	if d.metricsServer != nil {
		d.metricsServer.Close()
	}
	if d.node != nil {
		d.node.Close()
	}
	if d.broker != nil {
		err = d.broker.Close()
	}
	return errors.Join(err, d.output.Close())
}
