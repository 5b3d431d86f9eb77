package mcod

import (
	"os"

	"golang.org/x/sys/windows"
)

// reloadSignals never arrive here; but to ask for none would be to ask for all.
func reloadSignals() []os.Signal { return []os.Signal{windows.SIGHUP} }
