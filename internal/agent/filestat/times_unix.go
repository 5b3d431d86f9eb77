//go:build unix && !darwin && !freebsd && !netbsd

package filestat

import "syscall"

func times(st *syscall.Stat_t) (ctime, atime syscall.Timespec) { return st.Ctim, st.Atim }
