//go:build unix

package mco

import (
	"os/exec"
	"syscall"
)

// detachBrowser keeps the Ctrl-C that ends mco ui from reaching the browser.
func detachBrowser(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
