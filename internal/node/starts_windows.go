package node

import (
	"io/fs"
	"syscall"
)

// fileID returns a file's time of creation, which a copy does not usually share.
func fileID(info fs.FileInfo) uint64 {
	created := info.Sys().(*syscall.Win32FileAttributeData).CreationTime
	return uint64(created.HighDateTime)<<32 | uint64(created.LowDateTime)
}
