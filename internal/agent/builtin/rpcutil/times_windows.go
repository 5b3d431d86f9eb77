package rpcutil

import "golang.org/x/sys/windows"

// usedTimes has no figures for children, which Windows does not add up.
func usedTimes() processTimes {
	var created, exited, system, user windows.Filetime
	if windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &system, &user) != nil {
		return processTimes{}
	}
	const ticksPerSecond = 1e7
	seconds := func(t windows.Filetime) float64 {
		return float64(uint64(t.HighDateTime)<<32|uint64(t.LowDateTime)) / ticksPerSecond
	}
	return processTimes{User: seconds(user), System: seconds(system)}
}
