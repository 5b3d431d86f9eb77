package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.org/muster/internal/config"
	"example.org/muster/internal/node"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

// AddNode adds a node's metrics and health check. cfg is the configuration that
// the daemon started with.
func (m *Monitor) AddNode(n *node.Node, cfg *config.Config) {
	collector := statusCollector(func(out samples) { collectNode(out, n.Status(), cfg) })
	m.registry.MustRegister(collector, m.requests, m.actions)
	m.checks = append(m.checks, func() string {
		if usesNATS(cfg) && n.Status().Broker == "" {
			return "the node is not connected to a broker"
		}
		return ""
	})
}

func usesNATS(cfg *config.Config) bool { return config.Connector.Get(cfg) == "nats" }

func collectNode(out samples, s node.Status, cfg *config.Config) {
	if usesNATS(cfg) {
		out.gauge("muster_node_connected", "Whether the node is connected to a broker.", oneIf(s.Broker != ""))
	}
	out.counter("muster_node_requests_total", "Requests received.", float64(s.Total))
	out.counter("muster_node_requests_unverified_total", "Requests that failed verification.", float64(s.Unvalidated))
	out.counter("muster_node_requests_expired_total",
		"Requests that were too old, or dated in the future.", float64(s.TTLExpired))
	for outcome, count := range map[string]uint64{"ok": s.Succeeded, "failed": s.Failed, "denied": s.Denied} {
		out.add(prometheus.CounterValue, "muster_node_results_total",
			"Results, by outcome.", float64(count), prometheus.Labels{"outcome": outcome})
	}
	out.gauge("muster_node_actions_running", "Actions running now.", float64(s.Running))
	out.gauge("muster_node_results_undelivered", "Results that wait for a broker.", float64(s.Undelivered))
	out.gauge("muster_node_agents", "Active agents.", float64(len(s.Agents)))
	out.gauge("muster_node_fact_problems",
		"Sources of facts or classes that are broken.", float64(len(s.Facts.Problems)))

	file, _ := trust.CertFile(cfg, "plugin.nats.pool.1")
	certs, err := pki.ReadCertificates(file)
	if err == nil {
		out.gauge("muster_node_certificate_expiry_timestamp_seconds",
			"When the node's certificate expires.", float64(certs[0].NotAfter.Unix()))
	}
}

// nodeBuckets range from a ping to a long package upgrade or Puppet run.
func nodeBuckets() []float64 {
	return []float64{.001, .0025, .005, .01, .025, .1, .25, 1, 2.5, 10, 30, 120, 600, 3600}
}

func newRequestHistogram() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "muster_node_request_duration_seconds",
		Help:    "Time to verify, authorize, run and audit a request, or to refuse it.",
		Buckets: nodeBuckets(),
	})
}

func newActionHistogram() *prometheus.HistogramVec {
	actions := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "muster_node_action_duration_seconds",
		Help:    "Time that an action ran, by outcome.",
		Buckets: nodeBuckets(),
	}, []string{"outcome"})
	// These series start at zero, so that rate() counts the first action too.
	actions.WithLabelValues(string(protocol.OK))
	actions.WithLabelValues(string(protocol.Failed))
	return actions
}

// ObserveRequest implements node.Observer.
func (m *Monitor) ObserveRequest(took time.Duration) { m.requests.Observe(took.Seconds()) }

// ObserveAction implements node.Observer.
func (m *Monitor) ObserveAction(outcome protocol.Outcome, took time.Duration) {
	m.actions.WithLabelValues(string(outcome)).Observe(took.Seconds())
}
