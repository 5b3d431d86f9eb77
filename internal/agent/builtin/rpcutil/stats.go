package rpcutil

import (
	"fmt"
	"os"
	"runtime"

	"example.org/muster/internal/base/version"
)

// processTimes are seconds of processor time, the daemon's and its ended children's.
type processTimes struct {
	User        float64 `json:"utime"`
	System      float64 `json:"stime"`
	ChildUser   float64 `json:"cutime"`
	ChildSystem float64 `json:"cstime"`
}

type daemonStats struct {
	Counters
	PID        int          `json:"pid"`
	Version    string       `json:"version"`
	ConfigFile string       `json:"configfile"`
	StartTime  int64        `json:"starttime"`
	Agents     []string     `json:"agents"`
	Threads    []string     `json:"threads"`
	Times      processTimes `json:"times"`
}

func (d Daemon) daemonStats() daemonStats {
	return daemonStats{
		Counters:   d.Counters(),
		PID:        os.Getpid(),
		Version:    version.Release,
		ConfigFile: d.Config.File(),
		StartTime:  d.Started.Unix(),
		Agents:     d.agentNames(),
		Threads:    []string{fmt.Sprintf("%d goroutines", runtime.NumGoroutine())},
		Times:      usedTimes(),
	}
}
