package mcod

import (
	"fmt"
	"net/http"
	"time"

	"example.org/muster/broker"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/config"
	"example.org/muster/internal/mcod/monitor"
	"example.org/muster/internal/node"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
)

// listen returns nil if cfg asks for no metrics.
func (s *service) listen(cfg *config.Config) (*http.Server, error) {
	const key = config.MonitorListen
	if key.Get(cfg) == "" {
		return nil, nil
	}
	server, err := monitor.Listen(key.Get(cfg), s.report)
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", cfg.Source(key), key, err)
	}
	s.log.Info().Str("address", server.Addr).Msg("serving /metrics and /healthz")
	return server, nil
}

func (s *service) report(r *monitor.Report) {
	r.Gauge("muster_build_info", "Always 1; the labels name the build.", 1,
		monitor.Label{Name: "version", Value: version.Release}, monitor.Label{Name: "commit", Value: version.Commit()})
	r.Gauge("process_start_time_seconds", "When the daemon started.", unixSeconds(s.started))
	r.Flag("muster_config_last_reload_successful", "Whether the latest reload was taken on.", !s.reloadFailed.Load())
	if s.broker != nil {
		reportBroker(r, s.broker.Status())
	}
	if s.node != nil {
		reportNode(r, s.node.Status(), s.initial)
	}
}

func unixSeconds(t time.Time) float64 { return float64(t.Unix()) }

func reportBroker(r *monitor.Report, s broker.Status) {
	if s.Store != "" {
		r.Unhealthy(s.Store)
	}
	const nodes, nodesHelp = "muster_broker_nodes", "Nodes in the roster, over the whole cluster."
	r.Gauge(nodes, nodesHelp, float64(s.Nodes.Online), monitor.Label{Name: "state", Value: "online"})
	r.Gauge(nodes, nodesHelp, float64(s.Nodes.Known-s.Nodes.Online), monitor.Label{Name: "state", Value: "down"})
	r.Gauge("muster_broker_local_nodes", "Nodes connected to this broker.", float64(s.Nodes.Here))
	r.Gauge("muster_broker_cloned_identities", "Identities that several connected nodes share.", float64(s.Nodes.Cloned))
	r.Gauge("muster_broker_connections", "Connections to this broker, its own included.", float64(s.Connections))
	r.Counter("muster_broker_slow_consumers_total", "Connections cut for not reading.", float64(s.SlowConsumers))
	r.Flag("muster_broker_store_available", "Whether jobs, locks and enrolment can be stored.", s.Store == "")
	r.Gauge("muster_broker_cluster_members", "Brokers configured, this one included.", float64(s.Members))
	r.Gauge("muster_broker_cluster_reachable", "Brokers in reach, this one included.", float64(s.Brokers))
	if !s.Expires.IsZero() {
		r.Gauge("muster_broker_certificate_expiry_timestamp_seconds", "When the broker's certificate expires.", unixSeconds(s.Expires))
	}
}

func reportNode(r *monitor.Report, s node.Status, cfg *config.Config) {
	if config.Connector.Get(cfg) == "nats" {
		r.Flag("muster_node_connected", "Whether the node is connected to a broker.", s.Broker != "")
		if s.Broker == "" {
			r.Unhealthy("the node is not connected to a broker")
		}
	}
	r.Counter("muster_node_requests_total", "Requests received.", float64(s.Total))
	r.Counter("muster_node_requests_unverified_total", "Requests that failed verification.", float64(s.Unvalidated))
	r.Counter("muster_node_requests_expired_total", "Requests that were too old, or dated in the future.", float64(s.TTLExpired))
	outcome := func(name string, n uint64) {
		r.Counter("muster_node_results_total", "Results, by outcome.", float64(n), monitor.Label{Name: "outcome", Value: name})
	}
	outcome("ok", s.Succeeded)
	outcome("failed", s.Failed)
	outcome("denied", s.Denied)
	r.Gauge("muster_node_actions_running", "Actions running now.", float64(s.Running))
	r.Gauge("muster_node_results_undelivered", "Results that wait for a broker.", float64(s.Undelivered))
	r.Gauge("muster_node_agents", "Active agents.", float64(len(s.Agents)))
	r.Gauge("muster_node_fact_problems", "Sources of facts or classes that are broken.", float64(len(s.Facts.Problems)))
	file, _ := trust.CertFile(cfg, "plugin.nats.pool.1")
	if certs, err := pki.ReadCertificates(file); err == nil {
		r.Gauge("muster_node_certificate_expiry_timestamp_seconds", "When the node's certificate expires.", unixSeconds(certs[0].NotAfter))
	}
}
