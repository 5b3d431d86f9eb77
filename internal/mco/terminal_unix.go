//go:build !windows

package mco

import "os"

const terminalDevice = "/dev/tty"

// takesEscapes reports whether a terminal will act on control sequences.
func takesEscapes(*os.File) bool { return true }
