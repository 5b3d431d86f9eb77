package mco

import (
	"errors"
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

// isHangUp reports whether a write failed because its pipe or console has gone.
func isHangUp(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA) ||
		errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED)
}
