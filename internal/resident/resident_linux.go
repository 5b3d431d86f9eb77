// Package resident keeps the daemon's resident set small.
package resident

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Trim unmaps the pages of the executable that the process has touched so far.
// Starting up touches code that a node never runs again, the broker's above all,
// and the kernel maps many neighbours of each page. What is needed again comes
// back from the page cache. Failure only leaves the pages mapped.
func Trim() {
	self, err := os.Executable()
	if err != nil {
		return
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return
	}
	for _, m := range pristine(string(smaps), self) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// pristine returns a file's read-only mappings that hold no changed page. A
// changed one, such as a relocation or a breakpoint, would be lost.
func pristine(smaps, file string) (found []mapping) {
	var current *mapping
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			var m mapping
			_, err := fmt.Sscanf(fields[0], "%x-%x", &m.start, &m.end)
			if current = nil; err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+file+"\n") {
				current = &m
			}
		case fields[0] == "Anonymous:" && fields[1] != "0", fields[0] == "Swap:" && fields[1] != "0":
			current = nil
		case fields[0] == "VmFlags:" && current != nil:
			found = append(found, *current)
		}
	}
	return found
}
