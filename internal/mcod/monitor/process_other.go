//go:build !darwin || cgo

package monitor

import "github.com/prometheus/client_golang/prometheus"

func platformCollectors() []prometheus.Collector { return nil }
