//go:build unix

package nettest

import "syscall"

const (
	errRefused            = syscall.ECONNREFUSED
	errHostUnreachable    = syscall.EHOSTUNREACH
	errNetworkUnreachable = syscall.ENETUNREACH
)
