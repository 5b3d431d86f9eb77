package atomicfile

import (
	"os"
	"path/filepath"
	"runtime"
)

// WritePrivate replaces the file at path, and creates its directory if necessary. No
// other user can read data at any moment.
func WritePrivate(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if runtime.GOOS != "windows" {
		return Write(path, data, 0o600)
	}
	RemoveAbandoned(dir, tempPrefix)
	// The file is created in a restricted directory. On Windows a new file inherits its
	// directory's permissions, and a handle opened under them stays valid after they
	// change.
	privateDir, err := os.MkdirTemp(dir, tempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(privateDir)
	if err := Restrict(privateDir); err != nil {
		return err
	}
	staged := filepath.Join(privateDir, "key")
	if err := Write(staged, data, 0o600); err != nil {
		return err
	}
	if err := Restrict(staged); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	return SyncDir(dir)
}
