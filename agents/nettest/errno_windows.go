package nettest

import "golang.org/x/sys/windows"

// Winsock has its own numbers, which do not match package syscall's.
const (
	errRefused            = windows.WSAECONNREFUSED
	errHostUnreachable    = windows.WSAEHOSTUNREACH
	errNetworkUnreachable = windows.WSAENETUNREACH
)
