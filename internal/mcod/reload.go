package mcod

import (
	"context"
	"errors"

	"example.org/muster/broker"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/node"
)

// reload reads the configuration again, and applies either all of it or none.
func (d *daemon) reload(ctx context.Context) {
	err := d.applyConfig(ctx)
	d.metrics.SetReloadSucceeded(err == nil)
	awaiting := d.initial.AwaitingRestart(d.current)
	if d.node != nil {
		d.node.ReportReload(node.ReloadReport{Refusal: err, AwaitingRestart: awaiting})
	}
	if err != nil {
		d.log.Error().Err(err).Msg("not reloaded; the old configuration stays in force")
		return
	}
	for _, warning := range d.current.Warnings() {
		d.log.Warn().Msg(warning)
	}
	if len(awaiting) > 0 {
		d.log.Warn().Strs("keys", awaiting).Msg("these changes take effect at the next restart")
	}
	d.log.Info().Msg("reloaded the configuration")
}

// applyConfig loads and applies the configuration. The steps that can be rolled
// back come first. The node's reload cannot be rolled back, so it comes last.
func (d *daemon) applyConfig(ctx context.Context) (err error) {
	cfg, err := d.env.loadTrusted(d.initial.Role())
	if err != nil {
		return err
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return err
	}
	if runsBroker(cfg) {
		if err := broker.Check(cfg, d.log); err != nil {
			return err
		}
	}

	if err := d.output.Configure(cfg); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.output.Configure(d.current))
		}
	}()
	if config.MonitorListen.Get(cfg) != config.MonitorListen.Get(d.current) {
		defer func() {
			if err != nil {
				err = errors.Join(err, d.restartMetricsServer(d.current))
			}
		}()
		if err := d.restartMetricsServer(cfg); err != nil {
			return err
		}
	}
	if d.node != nil {
		own, err := d.nodeConfig(cfg)
		if err != nil {
			return err
		}
		if err := d.node.Reload(ctx, own); err != nil {
			return err
		}
	}
	d.current = cfg
	return nil
}

// restartMetricsServer closes the old listener first, because the new one may need
// the same port.
func (d *daemon) restartMetricsServer(cfg *config.Config) (err error) {
	if d.metricsServer != nil {
		d.metricsServer.Close()
	}
	d.metricsServer, err = d.listen(cfg)
	return err
}
