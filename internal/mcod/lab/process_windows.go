package lab

import (
	"os/exec"
	"syscall"
)

// openFileLimit is Windows' fixed limit on a process's handles.
func openFileLimit() int { return 1 << 24 }

// detach keeps a Ctrl-C that is meant for the lab's command from the process.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
