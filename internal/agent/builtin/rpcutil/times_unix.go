//go:build unix

package rpcutil

import (
	"syscall"
	"time"
)

func usedTimes() processTimes {
	var own, children syscall.Rusage
	// These fail only for an unknown first argument.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own)
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children)
	seconds := func(t syscall.Timeval) float64 { return time.Duration(t.Nano()).Seconds() }
	return processTimes{seconds(own.Utime), seconds(own.Stime), seconds(children.Utime), seconds(children.Stime)}
}
