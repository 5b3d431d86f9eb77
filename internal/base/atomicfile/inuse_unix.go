//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"syscall"
)

// markInUse locks a file until it is closed. On a file system without locks this fails,
// and so does the lock that removeUnlessInUse needs.
func markInUse(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

func removeUnlessInUse(path string, info fs.FileInfo) {
	if !info.Mode().IsRegular() {
		return
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		os.Remove(path)
	}
}
