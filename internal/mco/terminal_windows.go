package mco

import (
	"os"

	"golang.org/x/sys/windows"
)

const terminalDevice = "CONIN$"

// supportsEscapes asks a console to act on control sequences, and reports whether it will.
func supportsEscapes(f *os.File) bool {
	var mode uint32
	console := windows.Handle(f.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
