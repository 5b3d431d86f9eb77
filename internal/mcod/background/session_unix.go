//go:build unix

package background

import "syscall"

func newSession() (*syscall.SysProcAttr, error) { return &syscall.SysProcAttr{Setsid: true}, nil }
