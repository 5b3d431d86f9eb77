//go:build linux && !race

package agents_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// peakMemory returns the most that a process has had resident, or 0 if it has ended.
func peakMemory(p *fleettest.Process) (bytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(field, &bytes) // There is none once it has ended.
	return bytes << 10
}

// The race detector multiplies a process's memory, so this test is not built with it.
func TestLargeFileTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	const size = 100 << 20
	f, dir := fleettest.Up(t, "--nodes", "3", "--agents", "filemgr"), t.TempDir()
	local, remote := filepath.Join(dir, "local"), filepath.Join(dir, "remote")
	file, err := os.Create(local)
	if err != nil {
		t.Fatal(err)
	}
	want := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, want), rand.NewChaCha8([32]byte{}), size)
	if errors.Join(err, file.Close()) != nil {
		t.Fatal(err)
	}

	peaks := map[string]int64{}
	for _, args := range [][]string{{"file", "put", local, remote, "--all"}, {"file", "get", remote, dir, "-I", "node2.lab"}} {
		mco := f.StartMCO(args...)
		for samples := time.Tick(20 * time.Millisecond); mco.Running(); <-samples {
			peaks["mco "+args[1]] = max(peaks["mco "+args[1]], peakMemory(mco))
		}
		mco.Wait().Expect(0)
	}
	// The broker is left out: its store caches what passed in the last seconds,
	// so its peak follows the machine's speed and not the file's size.
	for name, node := range f.Nodes {
		peaks[name] = peakMemory(node)
	}
	t.Log(peaks)
	for name, peak := range peaks {
		if peak == 0 || peak >= size {
			t.Errorf("%s had %d MiB resident", name, peak>>20)
		}
	}
	if got, err := os.ReadFile(filepath.Join(dir, "node2.lab", "remote")); err != nil ||
		[32]byte(want.Sum(nil)) != sha256.Sum256(got) {
		t.Errorf("the file did not come back as it went: %v", err)
	}
}
