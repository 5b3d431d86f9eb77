package runner

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const recordExtension = ".json"

// An Orphan is a tracked program that still runs after the process that started it has died.
type Orphan struct {
	Label, Program string
	PID            int
	// Outlive is true if the program is meant to go on. Otherwise it could not be ended.
	Outlive bool
}

// StopOrphans stops the programs that a dead process had tracked in dir, except those that
// set [Command.Outlive]. It waits until they are gone, and returns those that still run.
// No living process may be tracking programs in dir.
func StopOrphans(dir string) []Orphan {
	entries, _ := os.ReadDir(dir) // There is no directory until a program has run.
	var (
		stops   sync.WaitGroup
		mu      sync.Mutex
		running []Orphan
	)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !strings.HasSuffix(path, recordExtension) {
			continue
		}
		stops.Go(func() {
			r, ok := readRecord(path)
			switch {
			case r.Version > recordVersion:
			case !ok, r.settle(path):
				os.Remove(path)
			default:
				mu.Lock()
				defer mu.Unlock()
				running = append(running, Orphan{r.Label, r.Program, r.PID, r.Outlive})
			}
		})
	}
	stops.Wait()
	return running
}

// readRecord returns the last whole record in a file.
func readRecord(path string) (r record, ok bool) {
	text, _ := os.ReadFile(path) // An unreadable file holds no record.
	for line := range bytes.Lines(text) {
		ok = json.Unmarshal(line, &r) == nil || ok
	}
	if ok {
		r.identify()
	}
	return r, ok
}

// settle stops the program unless it may go on, and reports whether it is gone.
func (r record) settle(path string) (gone bool) {
	if r.Outlive && !r.overdue() {
		gone = !r.running()
	} else {
		gone = r.stopRecorded(path)
	}
	if gone {
		r.removeTempDir()
	}
	return gone
}

// overdue reports whether the program itself is running past its time limit.
func (r record) overdue() bool {
	return !r.Deadline.IsZero() && time.Now().After(r.Deadline) && r.running()
}

func (r record) removeTempDir() {
	if r.TempDir != "" {
		os.RemoveAll(r.TempDir)
	}
}
