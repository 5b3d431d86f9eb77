//go:build unix

package runner

import (
	"cmp"
	"os"
	"time"
)

// interruptRead makes a read that is waiting for data return an error.
func interruptRead(pipe *os.File) { _ = pipe.SetReadDeadline(time.Now()) }

// resumeReads undoes interruptRead.
func resumeReads(pipe *os.File) { _ = pipe.SetReadDeadline(time.Time{}) }

// unreadBytes returns how many bytes the pipe holds.
func unreadBytes(pipe *os.File) (int, error) {
	conn, err := pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	var count uint32
	var ioctlErr error
	err = conn.Control(func(fd uintptr) { count, ioctlErr = ioctlUnread(int(fd)) })
	return int(count), cmp.Or(err, ioctlErr)
}
