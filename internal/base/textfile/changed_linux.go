package textfile

import (
	"io/fs"
	"syscall"
	"time"
)

// Tamperproof reports that a stamp shows a change even if the file's size and
// time are put back.
const Tamperproof = true

func changed(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
