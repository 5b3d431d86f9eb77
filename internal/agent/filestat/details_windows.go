package filestat

import (
	"io/fs"
	"syscall"
	"time"
)

const openFlags = 0

// detailsOf gives the creation time as ctime, and no owner, as Windows' C library does.
func detailsOf(info fs.FileInfo) details {
	d := details{mode: syscall.S_IFREG, ctime: info.ModTime(), atime: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		d.mode = syscall.S_IFDIR
	case fs.ModeSymlink:
		d.mode = syscall.S_IFLNK
	}
	d.mode |= uint32(info.Mode().Perm())
	if data, ok := info.Sys().(*syscall.Win32FileAttributeData); ok {
		d.ctime = time.Unix(0, data.CreationTime.Nanoseconds())
		d.atime = time.Unix(0, data.LastAccessTime.Nanoseconds())
	}
	return d
}
