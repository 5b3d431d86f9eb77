package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.org/muster/broker"
)

// AddBroker adds a broker's metrics and health check.
func (m *Monitor) AddBroker(b *broker.Broker) {
	collector := statusCollector(func(out samples) { collectBroker(out, b.Status()) })
	m.registry.MustRegister(collector, m.operations, m.storeWrites)
	m.checks = append(m.checks, func() string { return b.Status().StoreProblem })
}

func collectBroker(out samples, s broker.Status) {
	for state, count := range map[string]int{"online": s.OnlineNodes, "down": s.DownNodes} {
		out.add(prometheus.GaugeValue, "muster_broker_nodes",
			"Nodes in the roster, over the whole cluster.", float64(count), prometheus.Labels{"state": state})
	}
	out.gauge("muster_broker_local_nodes",
		"Nodes connected to this broker.", float64(s.LocalNodes))
	out.gauge("muster_broker_cloned_identities",
		"Identities that several connected nodes share.", float64(s.ClonedIdentities))
	out.gauge("muster_broker_connections",
		"Connections to this broker, its own included.", float64(s.Connections))
	out.counter("muster_broker_slow_consumers_total",
		"Connections closed for reading too slowly.", float64(s.SlowConsumers))
	out.gauge("muster_broker_store_available",
		"Whether jobs, locks and enrolment can be stored, and this broker's copy is current.",
		oneIf(s.StoreProblem == ""))
	out.gauge("muster_broker_disk_free_bytes",
		"Free space on the disk of the state directory.", float64(s.DiskFree))
	out.gauge("muster_broker_cluster_members",
		"Brokers configured, this one included.", float64(s.Members))
	out.gauge("muster_broker_cluster_reachable",
		"Reachable brokers, this one included.", float64(s.Reachable))
	if !s.CertificateExpiry.IsZero() {
		out.gauge("muster_broker_certificate_expiry_timestamp_seconds",
			"When the broker's certificate expires.", float64(s.CertificateExpiry.Unix()))
	}
}

// brokerBuckets range from an answer that needs no disk access to a wait for a
// leader election.
func brokerBuckets() []float64 {
	return []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15}
}

func newOperationHistogram() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "muster_broker_operation_duration_seconds",
		Help:    "Time that the broker took to answer or refuse a request, by operation.",
		Buckets: brokerBuckets(),
	}, []string{"operation"})
}

func newStoreWriteHistogram() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "muster_broker_store_write_duration_seconds",
		Help:    "Time until a write to the store was synced or failed, by bucket of the store.",
		Buckets: brokerBuckets(),
	}, []string{"bucket"})
}

// ObserveOperation implements broker.Observer.
func (m *Monitor) ObserveOperation(operation string, took time.Duration) {
	m.operations.WithLabelValues(operation).Observe(took.Seconds())
}

// ObserveStoreWrite implements broker.Observer.
func (m *Monitor) ObserveStoreWrite(bucket string, took time.Duration) {
	m.storeWrites.WithLabelValues(bucket).Observe(took.Seconds())
}
