package textfile

import (
	"io/fs"
	"syscall"
	"time"
)

// Tamperproof is true if a [Stamp] detects a change even when the file's size and
// modification time have been restored. Linux has the inode's change time for that.
const Tamperproof = true

func changed(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
