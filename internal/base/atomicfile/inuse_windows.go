package atomicfile

import (
	"io/fs"
	"os"
)

// markInUse does nothing, because Windows refuses to remove a file that is open.
func markInUse(*os.File) {}

// removeUnlessInUse also removes the restricted directories in which private files are written.
func removeUnlessInUse(path string, _ fs.FileInfo) { os.RemoveAll(path) }
