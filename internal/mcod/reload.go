package mcod

import (
	"context"
	"errors"

	"example.org/muster/broker"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
)

// reload reads the configuration again, and takes it on wholly or not at all.
func (s *service) reload(ctx context.Context) {
	err := s.takeOn(ctx)
	s.metrics.SetReloadSucceeded(err == nil)
	if err != nil {
		s.log.Error().Err(err).Msg("not reloaded; the old configuration stays in force")
		return
	}
	for _, warning := range s.current.Warnings() {
		s.log.Warn().Msg(warning)
	}
	if keys := s.initial.AwaitingRestart(s.current); len(keys) > 0 {
		s.log.Warn().Strs("keys", keys).Msg("these changes take effect at the next restart")
	}
	s.log.Info().Msg("reloaded the configuration")
}

// takeOn does first what can be undone, and last the node's reload, which cannot.
func (s *service) takeOn(ctx context.Context) (err error) {
	cfg, err := s.env.load(s.initial.Role(), nil)
	if err != nil {
		return err
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return err
	}
	if runsBroker(cfg) {
		if err := broker.Check(cfg, s.log); err != nil {
			return err
		}
	}

	if err := s.output.Configure(cfg); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.output.Configure(s.current))
		}
	}()
	if config.MonitorListen.Get(cfg) != config.MonitorListen.Get(s.current) {
		defer func() {
			if err != nil {
				err = errors.Join(err, s.listenAgain(s.current))
			}
		}()
		if err := s.listenAgain(cfg); err != nil {
			return err
		}
	}
	if s.node != nil {
		own, err := s.nodeConfig(cfg)
		if err != nil {
			return err
		}
		if err := s.node.Reload(ctx, own); err != nil {
			return err
		}
	}
	s.current = cfg
	return nil
}

// listenAgain closes the old listener first, since the new may need its port.
func (s *service) listenAgain(cfg *config.Config) (err error) {
	if s.metricsServer != nil {
		s.metricsServer.Close()
	}
	s.metricsServer, err = s.listen(cfg)
	return err
}
