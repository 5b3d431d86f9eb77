package monitor

import (
	"context"
	"os"
	"runtime"

	"github.com/shirou/gopsutil/v4/process"
)

// addProcess adds the process's own figures, under the names that dashboards
// expect. One that the system cannot give is left out.
func (r *Report) addProcess(ctx context.Context) {
	r.Gauge("go_goroutines", "Goroutines that exist now.", float64(runtime.NumGoroutine()))
	self := process.Process{Pid: int32(os.Getpid())}
	if times, err := self.TimesWithContext(ctx); err == nil {
		r.Counter("process_cpu_seconds_total", "User and system CPU time spent.", times.User+times.System)
	}
	if memory, err := self.MemoryInfoWithContext(ctx); err == nil {
		r.Gauge("process_resident_memory_bytes", "Resident memory.", float64(memory.RSS))
	}
	if open, err := self.NumFDsWithContext(ctx); err == nil {
		r.Gauge("process_open_fds", "Open files and sockets.", float64(open))
	}
	limits, _ := self.RlimitWithContext(ctx)
	for _, limit := range limits {
		if limit.Resource == process.RLIMIT_NOFILE {
			r.Gauge("process_max_fds", "The limit on open files and sockets.", float64(limit.Soft))
		}
	}
}
