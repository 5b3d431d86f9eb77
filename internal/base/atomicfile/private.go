package atomicfile

import (
	"os"
	"path/filepath"
)

// WritePrivate replaces the file at path, making its directory if need be. At no
// moment can another user read data.
func WritePrivate(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// The file is born in a closed directory, because on Windows it takes its
	// first permissions from there, and a handle opened then would outlive them.
	closed, err := os.MkdirTemp(dir, ".key")
	if err != nil {
		return err
	}
	defer os.RemoveAll(closed)
	if err := Restrict(closed); err != nil {
		return err
	}
	staged := filepath.Join(closed, "key")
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
