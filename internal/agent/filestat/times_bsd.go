//go:build darwin || freebsd || netbsd

package filestat

import "syscall"

func times(st *syscall.Stat_t) (ctime, atime syscall.Timespec) { return st.Ctimespec, st.Atimespec }
