package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// A Pending is a file that is being written, and that only this user can open. End it
// with Commit or Discard.
//
// On Linux it has no name until Commit, so nothing is left if the process is killed.
// Elsewhere, and on file systems that cannot do that, [RemoveAbandoned] removes what a
// killed process left.
type Pending struct {
	*os.File
	unnamed bool
}

// Create starts a file in dir. While it has a temporary name, that begins with prefix.
func Create(dir, prefix string) (*Pending, error) {
	if f := createUnnamed(dir, prefix); f != nil {
		return &Pending{File: f, unnamed: true}, nil
	}
	f, err := os.CreateTemp(dir, prefix+"*")
	if err != nil {
		return nil, err
	}
	markInUse(f)
	return &Pending{File: f}, nil
}

// Commit syncs the file, renames it to path and closes it. It does not sync the directory.
func (p *Pending) Commit(path string) error {
	defer p.Discard()
	err := p.Sync()
	if err == nil && p.unnamed {
		markInUse(p.File)
		err = link(p.File)
	}
	if runtime.GOOS == "windows" { // Windows cannot rename an open file.
		err = errors.Join(err, p.Close())
	}
	if err != nil {
		return err
	}
	return os.Rename(p.Name(), path)
}

// Discard closes the file, and removes it unless it has been committed.
func (p *Pending) Discard() {
	p.Close()
	os.Remove(p.Name())
}

// abandonedAge is how long a temporary file must have been unchanged before it is removed.
// It covers the moments in which its writer has not marked it as in use.
const abandonedAge = time.Minute

// RemoveAbandoned removes the temporary files in dir that begin with prefix and that no
// process is writing.
func RemoveAbandoned(dir, prefix string) {
	entries, _ := os.ReadDir(dir) // A directory that cannot be listed is left as it is.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAge {
			removeUnlessInUse(filepath.Join(dir, entry.Name()), info)
		}
	}
}
