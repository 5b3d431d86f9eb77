// Package atomicfile replaces files so that a reader, or a crash, sees either
// the old content or the new.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// tempPrefix begins the names of this package's own temporary files.
const tempPrefix = ".muster-tmp-"

// Write replaces the file at path and syncs it and its directory to disk.
func Write(path string, data []byte, mode fs.FileMode) error {
	return WriteFrom(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteFrom is [Write] for content that does not fit in memory.
func WriteFrom(path string, mode fs.FileMode, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	f, err := Create(dir, tempPrefix)
	if err != nil {
		return err
	}
	defer f.Discard()
	if !f.unnamed {
		RemoveAbandoned(dir, tempPrefix)
	}
	if err := errors.Join(write(f), f.Chmod(mode)); err != nil {
		return err
	}
	if err := f.Commit(path); err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes the creation, renaming and removal of dir's files durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Directories cannot be opened for syncing; NTFS journals them.
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
