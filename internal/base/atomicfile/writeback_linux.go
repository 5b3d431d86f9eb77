package atomicfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback does not wait for the disk. The sync that follows it reports any failure.
func startWriteback(f *os.File) {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}
