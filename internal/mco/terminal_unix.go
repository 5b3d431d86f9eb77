//go:build !windows

package mco

import "os"

const terminalDevice = "/dev/tty"

// supportsEscapes reports whether a terminal will act on control sequences.
func supportsEscapes(*os.File) bool { return true }
