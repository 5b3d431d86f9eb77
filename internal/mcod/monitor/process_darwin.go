//go:build !cgo

package monitor

import (
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/shirou/gopsutil/v4/process"
)

// platformCollectors adds the resident size, which the standard process collector
// cannot read on macOS without cgo.
func platformCollectors() []prometheus.Collector {
	return []prometheus.Collector{statusCollector(func(out samples) {
		self := process.Process{Pid: int32(os.Getpid())}
		memory, err := self.MemoryInfo()
		if err == nil {
			out.gauge("process_resident_memory_bytes", "Resident memory size in bytes.", float64(memory.RSS))
		}
	})}
}
