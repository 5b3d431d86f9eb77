package runner

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// inspect returns when a process started, which is empty if there is no such process, and
// whether it has ended.
func inspect(pid int) (started string, ended bool) {
	const zombie = 5 // SZOMB in sys/proc.h.
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", false
	}
	return strconv.FormatInt(info.Proc.P_starttime.Nano(), 10), info.Proc.P_stat == zombie
}
