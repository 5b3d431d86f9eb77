//go:build unix

package atomicfile

import "os"

// Restrict removes all access to an existing file or directory except its owner's.
func Restrict(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Chmod(path, info.Mode().Perm()&0o700)
}
