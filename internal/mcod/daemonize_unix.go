//go:build unix

package mcod

import "syscall"

func newSession() (*syscall.SysProcAttr, error) { return &syscall.SysProcAttr{Setsid: true}, nil }
