//go:build !linux

package textfile

import (
	"io/fs"
	"time"
)

// Tamperproof reports that a stamp shows a change even if the file's size and
// time are put back.
const Tamperproof = false

func changed(info fs.FileInfo) time.Time { return info.ModTime() }
