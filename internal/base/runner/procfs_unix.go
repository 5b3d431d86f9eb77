//go:build unix

package runner

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A procStat is what Linux's /proc/PID/stat says of a process.
type procStat struct {
	pid, parent, group, session int
	// ticks is when the process started, counted from the boot.
	ticks uint64
	ended bool
}

func readProcStat(pid int) (procStat, bool) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The program's name is in parentheses, and may hold any character.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	const state, parent, group, session, threads, ticks = 0, 1, 2, 3, 17, 19
	if err != nil || len(fields) <= ticks {
		return procStat{}, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field]) // The kernel writes numbers.
		return n
	}
	started, _ := strconv.ParseUint(fields[ticks], 10, 64)
	return procStat{
		pid: pid, parent: number(parent), group: number(group), session: number(session), ticks: started,
		// A process whose first thread has ended shows as a zombie while other threads run.
		ended: strings.ContainsAny(fields[state], "ZX") && number(threads) <= 1,
	}, true
}

// listProcesses returns the running processes other than this one. It returns false on a
// system that lacks Linux's /proc.
func listProcesses() ([]procStat, bool) {
	entries, err := os.ReadDir("/proc")
	if _, ok := readProcStat(os.Getpid()); !ok || err != nil {
		return nil, false
	}
	var all []procStat
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		if p, ok := readProcStat(pid); ok && !p.ended {
			all = append(all, p)
		}
	}
	return all, true
}

// hasVariable reports whether the process was started with a NAME=value setting.
func (p procStat) hasVariable(setting string) bool {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/environ") // It may have ended.
	return slices.Contains(strings.Split(string(text), "\x00"), setting)
}
