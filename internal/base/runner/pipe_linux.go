package runner

import "golang.org/x/sys/unix"

// ioctlUnread asks for FIONREAD, which has the same number as TIOCINQ.
func ioctlUnread(fd int) (uint32, error) { return unix.IoctlGetUint32(fd, unix.TIOCINQ) }
