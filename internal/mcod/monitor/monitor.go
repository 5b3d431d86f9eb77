// Package monitor serves a daemon's Prometheus metrics and its health check.
//
// Only mcod links it. The node and the broker report through their Status methods
// and Observer interfaces, and do not import Prometheus. No label may hold a
// node's name, a caller, a fact or an input.
package monitor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"example.org/muster/internal/base/version"
)

// A Monitor holds one daemon's metrics in a registry of its own. It implements
// node.Observer and broker.Observer. Call AddNode and AddBroker before Listen.
type Monitor struct {
	registry *prometheus.Registry
	// checks each return a reason why the daemon is unhealthy, or "".
	checks []func() string

	reloaded                         prometheus.Gauge
	requests                         prometheus.Histogram
	actions, operations, storeWrites *prometheus.HistogramVec
}

// New returns a Monitor with the metrics that every daemon has.
func New() *Monitor {
	m := &Monitor{
		registry: prometheus.NewRegistry(),
		reloaded: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "muster_config_last_reload_successful",
			Help: "Whether the latest reload of the configuration succeeded.",
		}),
		requests:    newRequestHistogram(),
		actions:     newActionHistogram(),
		operations:  newOperationHistogram(),
		storeWrites: newStoreWriteHistogram(),
	}
	m.reloaded.Set(1)
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "muster_build_info",
		Help:        "Always 1; the labels name the build.",
		ConstLabels: prometheus.Labels{"version": version.Release, "commit": version.Commit()},
	})
	build.Set(1)
	m.registry.MustRegister(
		build,
		m.reloaded,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	m.registry.MustRegister(platformCollectors()...)
	return m
}

// SetReloadSucceeded records the result of the latest reload.
func (m *Monitor) SetReloadSucceeded(succeeded bool) { m.reloaded.Set(oneIf(succeeded)) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
