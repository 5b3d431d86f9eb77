package runner

import (
	"os"
	"time"
)

// Windows needs no watchdog, because it ends a tied program's job when this process dies.
type watchdog struct{}

func startWatchdog(*os.File) (*watchdog, error) { return nil, nil }

func (*watchdog) send([]byte) {}
func (*watchdog) dismiss()    {}

// Intercept returns at once. Only Unix starts the executable as a watchdog.
func Intercept() {}

// identify does nothing, because Windows does not show another process's variables.
func (*record) identify() {}

// stopRecorded waits for Windows to end the program, and reports whether it is gone.
func (r record) stopRecorded(string) (gone bool) {
	for giveUpAt := time.Now().Add(DefaultGrace); r.running() && time.Now().Before(giveUpAt); {
		time.Sleep(processPoll)
	}
	return !r.running()
}
