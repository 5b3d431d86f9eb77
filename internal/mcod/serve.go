package mcod

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/rs/zerolog"

	"example.org/muster/internal/config"
	"example.org/muster/internal/hub"
	"example.org/muster/internal/logging"
	"example.org/muster/internal/node"
	"example.org/muster/internal/secrets"
	"example.org/muster/internal/version"
)

// A service is a running daemon: a node, a broker, or both.
type service struct {
	cfg    *config.Config
	log    zerolog.Logger
	output *logging.Output
	hub    *hub.Hub   // Nil without a broker.
	node   *node.Node // Nil in a broker alone.
}

// serve runs a daemon until ctx ends.
func (e *env) serve(ctx context.Context, role config.Role) error {
	s, err := e.start(ctx, role)
	if err != nil {
		return err
	}
	var failed <-chan struct{}
	if s.hub != nil {
		failed = s.hub.Done()
	}
	select {
	case <-ctx.Done():
	case <-failed:
	}
	s.log.Info().Msg("stopping")
	return s.stop()
}

func (e *env) start(ctx context.Context, role config.Role) (_ *service, err error) {
	s := &service{}
	if s.cfg, err = e.load(role, nil); err != nil {
		return nil, err
	}
	if s.log, s.output, err = logging.New(s.cfg, e.stderr); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.stop())
		}
	}()
	s.log.Info().Str("version", version.Release).Str("config", s.cfg.File()).Msgf("starting the %s", role)
	for _, warning := range s.cfg.Warnings() {
		s.log.Warn().Msg(warning)
	}

	if role == config.Broker || s.cfg.Bool("broker.embedded") {
		if err := secrets.ResolveConfig(ctx, s.cfg); err != nil {
			return nil, err
		}
		if s.hub, err = hub.Start(ctx, s.cfg, s.log); err != nil {
			return nil, err
		}
	}
	if role == config.Node {
		cfg, err := e.nodeConfig(s.cfg, s.hub)
		if err != nil {
			return nil, err
		}
		if s.node, err = node.Start(ctx, node.Options{Config: cfg, Log: s.log, Agents: e.agents}); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// nodeConfig points a node that names no broker at its embedded one.
func (e *env) nodeConfig(cfg *config.Config, embedded *hub.Hub) (*config.Config, error) {
	if embedded == nil || len(cfg.Pool("plugin.nats.pool")) > 0 {
		return cfg, nil
	}
	host, port, err := net.SplitHostPort(embedded.Address())
	if err != nil {
		return nil, err
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsUnspecified() {
		host = "127.0.0.1"
	}
	return e.load(config.Node, map[string]string{"plugin.nats.pool.1.host": host, "plugin.nats.pool.1.port": port})
}

// stop ends the node first, so that its last results reach an embedded broker.
func (s *service) stop() (err error) {
	if s.node != nil {
		s.node.Close()
	}
	if s.hub != nil {
		err = s.hub.Close()
	}
	return errors.Join(err, s.output.Close())
}
