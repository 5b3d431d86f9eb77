package textfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// HasWriter reports whether some process is known to have the file open for
// writing. The kernel refuses a read lease exactly then; see fcntl(2).
func HasWriter(f *os.File) bool {
	var system unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &system) == nil {
		switch uint32(system.Type) {
		case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
			return false // These also refuse when the server has not delegated the file.
		}
	}
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // Closing the file also ends it.
	}
	return errors.Is(err, unix.EAGAIN)
}
