//go:build !linux

package textfile

import "os"

// HasWriter reports whether some process is known to have the file open for
// writing, which only Linux can tell.
func HasWriter(*os.File) bool { return false }
