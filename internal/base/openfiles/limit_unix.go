//go:build !windows

package openfiles

import "syscall"

// Limit returns the process's limit, which Go has raised to the hard one.
func Limit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return int(min(limit.Cur, 1<<24))
}
