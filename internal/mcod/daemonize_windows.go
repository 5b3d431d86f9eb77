package mcod

import (
	"errors"
	"syscall"
)

func newSession() (*syscall.SysProcAttr, error) {
	return nil, errors.New("on Windows, run mcod as a service instead of with --daemonize")
}
