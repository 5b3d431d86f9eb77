//go:build chaos && linux

package chaos_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// A disk is a small file system in memory.
type disk struct {
	t   *testing.T
	dir string
}

func newDisk(t *testing.T, dir string, size int) disk {
	fleettest.Check(t, os.Mkdir(dir, 0o700))
	err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=700,size=", size))
	if err != nil {
		t.Fatalf("mounting a small disk: %v; `make chaos` gives the test a mount namespace of its own", err)
	}
	t.Cleanup(func() { fleettest.Check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return disk{t, dir}
}

// fill takes all the free space, as another program might, and returns the function that frees it.
func (d disk) fill() (free func()) {
	filler, err := os.Create(filepath.Join(d.dir, "filler"))
	fleettest.Check(d.t, err)
	defer filler.Close()
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(zeros)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill: %v", err)
	}
	return func() { fleettest.Check(d.t, os.Remove(filler.Name())) }
}
