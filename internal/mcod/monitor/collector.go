package monitor

import "github.com/prometheus/client_golang/prometheus"

// A statusCollector reads a status once for each scrape, and turns it into samples.
type statusCollector func(samples)

// Describe sends nothing, which makes this an unchecked collector. That allows
// metrics that come and go, such as the expiry of a certificate that is unreadable.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c statusCollector) Collect(out chan<- prometheus.Metric) { c(out) }

// samples receives the samples of one scrape.
type samples chan<- prometheus.Metric

func (s samples) gauge(name, help string, value float64) {
	s.add(prometheus.GaugeValue, name, help, value, nil)
}

func (s samples) counter(name, help string, value float64) {
	s.add(prometheus.CounterValue, name, help, value, nil)
}

func (s samples) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
}
