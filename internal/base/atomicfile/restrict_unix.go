//go:build unix

package atomicfile

import "os"

// Restrict closes an existing file or directory to all but its owner.
func Restrict(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Chmod(path, info.Mode().Perm()&0o700)
}
