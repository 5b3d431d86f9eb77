//go:build unix && !darwin

package runner

import (
	"os"
	"strconv"
	"strings"
)

// inspect returns when a process started, in a form that no other process with its id
// shares, and whether it has ended. The text is empty if there is no such process, or if
// the system does not tell.
func inspect(pid int) (started string, ended bool) {
	p, ok := readProcStat(pid)
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if !ok || err != nil {
		return "", false
	}
	return strings.TrimSpace(string(boot)) + "/" + strconv.FormatUint(p.ticks, 10), p.ended
}
