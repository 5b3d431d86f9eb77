package fleettest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// watchForRaces returns a value for GORACE that makes the race detector write its
// reports to files. When the test ends, it fails if there is a report. The detector
// writes each report as soon as it finds the race, so a process that is killed
// later still counts. Programs that were built without the detector ignore GORACE.
//
// Call it before registering the cleanup that ends the process, so that the
// reports are read after the process has ended.
func watchForRaces(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "muster-races-")
	Check(t, err)
	t.Cleanup(func() {
		defer os.RemoveAll(dir)
		reports, err := os.ReadDir(dir)
		Check(t, err)
		for _, report := range reports {
			t.Errorf("a process of this test reported a data race:\n%s", Read(t, filepath.Join(dir, report.Name())))
		}
	})
	// By default the detector delays every exit by a second.
	return fmt.Sprintf(`log_path="%s" atexit_sleep_ms=0`, filepath.Join(dir, "report"))
}
