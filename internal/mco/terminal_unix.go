//go:build !windows

package mco

import (
	"errors"
	"os"
	"syscall"
)

const terminalDevice = "/dev/tty"

// supportsEscapes reports whether a terminal will act on control sequences.
func supportsEscapes(*os.File) bool { return true }

// isHangUp reports whether a write failed because its pipe or terminal has gone.
func isHangUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ECONNRESET)
}
