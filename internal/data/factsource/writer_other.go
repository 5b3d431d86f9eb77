//go:build !linux

package factsource

import "os"

// hasWriter reports whether some process is known to have the file open for
// writing, which only Linux can tell.
func hasWriter(*os.File) bool { return false }
