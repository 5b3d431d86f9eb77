package mcod

import (
	"os"

	"golang.org/x/sys/windows"
)

// reloadSignals returns a signal that Windows never sends, because signal.Notify
// with an empty list would catch every signal.
func reloadSignals() []os.Signal { return []os.Signal{windows.SIGHUP} }
