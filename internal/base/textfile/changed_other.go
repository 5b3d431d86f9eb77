//go:build !linux

package textfile

import (
	"io/fs"
	"time"
)

// Tamperproof is true if a [Stamp] detects a change even when the file's size and
// modification time have been restored. On this system it does not.
const Tamperproof = false

func changed(info fs.FileInfo) time.Time { return info.ModTime() }
