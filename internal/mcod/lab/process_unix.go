//go:build !windows

package lab

import (
	"os/exec"
	"syscall"
)

// detach keeps a Ctrl-C that is meant for the lab's command from the process.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
