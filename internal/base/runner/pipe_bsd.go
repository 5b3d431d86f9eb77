//go:build unix && !linux

package runner

import "golang.org/x/sys/unix"

func ioctlUnread(fd int) (uint32, error) {
	const fionread = 0x4004667f // FIONREAD in sys/filio.h, which package unix lacks.
	count, err := unix.IoctlGetInt(fd, fionread)
	return uint32(count), err
}
