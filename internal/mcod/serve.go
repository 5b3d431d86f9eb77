package mcod

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"github.com/rs/zerolog"

	"example.org/muster/broker"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/mcod/logging"
	"example.org/muster/internal/mcod/monitor"
	"example.org/muster/internal/node"
)

// A service is a running daemon: a node, a broker, or both.
type service struct {
	env *env
	// initial is the configuration that the daemon started with, and current
	// the one that it took on last.
	initial, current *config.Config

	log           zerolog.Logger
	output        *logging.Output
	metrics       *monitor.Monitor
	broker        *broker.Broker // Nil without a broker.
	node          *node.Node     // Nil in a broker alone.
	metricsServer *http.Server   // Nil without monitor.listen.
}

// A manager is what started the daemon: systemd, Windows or a person.
type manager interface {
	// reloads delivers each request to read the configuration again.
	reloads() <-chan struct{}
	// ready is called after the start and after each reload, even a failed one.
	ready()
	reloading()
	stopping()
	// watch shows the manager that the daemon lives, for as long as probe keeps
	// returning and ctx lasts.
	watch(ctx context.Context, probe func())
}

// serve runs a daemon in the foreground until ctx ends.
func (e *env) serve(ctx context.Context, role config.Role) error {
	if e.checkOnly {
		return e.check(ctx, role)
	}
	return e.serveUnder(ctx, role, newForeground(ctx))
}

func (e *env) serveUnder(ctx context.Context, role config.Role, m manager) error {
	s, err := e.start(ctx, role)
	if err != nil {
		return err
	}
	var failed <-chan struct{}
	if s.broker != nil {
		failed = s.broker.Done()
	}
	go m.watch(ctx, s.probe)
	for {
		m.ready()
		select {
		case <-m.reloads():
			m.reloading()
			s.reload(ctx)
			continue
		case <-ctx.Done():
		case <-failed:
		}
		m.stopping()
		s.log.Info().Msg("stopping")
		return s.stop()
	}
}

// probe takes the daemon's main locks, so it hangs if the daemon has.
func (s *service) probe() {
	if s.broker != nil {
		s.broker.Status()
	}
	if s.node != nil {
		s.node.Status()
	}
}

func runsBroker(cfg *config.Config) bool {
	return cfg.Role() == config.Broker || config.BrokerEmbedded.Get(cfg)
}

func (e *env) start(ctx context.Context, role config.Role) (_ *service, err error) {
	cfg, err := e.load(role, nil)
	if err != nil {
		return nil, err
	}
	s := &service{env: e, initial: cfg, current: cfg, metrics: monitor.New()}
	if s.log, s.output, err = logging.New(cfg, e.stderr); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.stop())
		}
	}()
	s.log.Info().Str("version", version.Release).Str("config", cfg.File()).Msgf("starting the %s", role)
	for _, warning := range cfg.Warnings() {
		s.log.Warn().Msg(warning)
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return nil, err
	}

	if runsBroker(cfg) {
		if s.broker, err = broker.StartWith(ctx, cfg, s.log, s.metrics); err != nil {
			return nil, err
		}
		s.metrics.AddBroker(s.broker)
	}
	if role == config.Node {
		own, err := s.nodeConfig(cfg)
		if err != nil {
			return nil, err
		}
		s.node, err = node.Start(ctx, node.Options{Config: own, Log: s.log, Agents: e.agents, Observer: s.metrics})
		if err != nil {
			return nil, err
		}
		s.metrics.AddNode(s.node, cfg)
	}
	if s.metricsServer, err = s.listen(cfg); err != nil {
		return nil, err
	}
	return s, nil
}

// listen starts the server for /metrics and /healthz. It returns nil if cfg does
// not set monitor.listen.
func (s *service) listen(cfg *config.Config) (*http.Server, error) {
	const key = config.MonitorListen
	if key.Get(cfg) == "" {
		return nil, nil
	}
	server, err := s.metrics.Listen(key.Get(cfg))
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", cfg.Source(key), key, err)
	}
	s.log.Info().Str("address", server.Addr).Msg("serving /metrics and /healthz")
	return server, nil
}

func (s *service) nodeConfig(cfg *config.Config) (*config.Config, error) {
	if s.broker == nil {
		return cfg, nil
	}
	return s.env.withBroker(cfg, s.broker.Address())
}

// withBroker points a node that names no broker at its embedded one.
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

// stop ends the node before the broker, so that its last results reach an
// embedded one.
func (s *service) stop() (err error) {
	if s.metricsServer != nil {
		s.metricsServer.Close()
	}
	if s.node != nil {
		s.node.Close()
	}
	if s.broker != nil {
		err = s.broker.Close()
	}
	return errors.Join(err, s.output.Close())
}
