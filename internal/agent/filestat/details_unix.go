//go:build unix

package filestat

import (
	"io/fs"
	"syscall"
	"time"
)

// openFlags keep the open harmless if the path has just become a link or a FIFO.
const openFlags = syscall.O_NONBLOCK | syscall.O_NOFOLLOW | syscall.O_NOCTTY

func detailsOf(info fs.FileInfo) details {
	st := info.Sys().(*syscall.Stat_t)
	ctime, atime := times(st)
	return details{
		mode: uint32(st.Mode), //nolint:unconvert // It has 16 bits on some systems.
		uid:  int64(st.Uid), gid: int64(st.Gid),
		ctime: time.Unix(ctime.Unix()), atime: time.Unix(atime.Unix()),
	}
}
