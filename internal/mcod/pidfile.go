package mcod

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/gofrs/flock"

	"example.org/muster/internal/base/atomicfile"
)

// writePIDFile writes this process's id to path, and fails if a running daemon
// already uses that file. The returned function removes the file.
func writePIDFile(path string) (remove func(), err error) {
	lock := flock.New(path + ".lock")
	if got, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("the pid file: %w", err)
	} else if !got {
		return nil, fmt.Errorf("a daemon is already running with the pid file %s", path)
	}
	if err := atomicfile.Write(path, pidText(os.Getpid()), 0o644); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return func() {
		os.Remove(path)
		lock.Close()
	}, nil
}

func pidText(pid int) []byte { return []byte(strconv.Itoa(pid) + "\n") }
