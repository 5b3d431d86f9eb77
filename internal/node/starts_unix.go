//go:build unix

package node

import (
	"io/fs"
	"syscall"
)

// fileID returns a file's inode number, which a copy does not share.
func fileID(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }
