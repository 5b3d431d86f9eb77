package atomicfile

import (
	"crypto/rand"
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
	dir     *os.Root // Nil unless CreateIn made the file.
	// dirty counts the bytes that Write has written since it last started the writeback.
	dirty int
}

// writebackSize is how much of a large file is handed to the disk at a time.
const writebackSize = 8 << 20

// Write writes to the file. The disk takes a large file while the rest of it arrives, which leaves
// little for Commit to wait for.
func (p *Pending) Write(data []byte) (int, error) {
	n, err := p.File.Write(data)
	p.dirty += n
	if p.dirty >= writebackSize {
		p.dirty = 0
		startWriteback(p.File)
	}
	return n, err
}

// Create starts a file in dir. While it has a temporary name, that begins with prefix.
func Create(dir, prefix string) (*Pending, error) {
	if f := createUnnamed(nil, dir, prefix); f != nil {
		return &Pending{File: f, unnamed: true}, nil
	}
	f, err := os.CreateTemp(dir, prefix+"*")
	if err != nil {
		return nil, err
	}
	markInUse(f)
	return &Pending{File: f}, nil
}

// CreateIn is like [Create], but the file stays in dir even if dir's path comes to name
// another directory. Commit takes a name in dir, which must stay open until then.
func CreateIn(dir *os.Root, prefix string) (*Pending, error) {
	if f := createUnnamed(dir, dir.Name(), prefix); f != nil {
		return &Pending{File: f, unnamed: true, dir: dir}, nil
	}
	f, err := dir.OpenFile(prefix+rand.Text(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	markInUse(f)
	return &Pending{File: f, dir: dir}, nil
}

// Commit syncs the file, renames it to path and closes it. It does not sync the directory.
func (p *Pending) Commit(path string) error {
	defer p.Discard()
	err := p.Sync()
	if err == nil && p.unnamed {
		markInUse(p.File)
		err = link(p.dir, p.File)
	}
	if runtime.GOOS == "windows" { // Windows cannot rename an open file.
		err = errors.Join(err, p.Close())
	}
	if err != nil {
		return err
	}
	if p.dir != nil {
		return p.dir.Rename(filepath.Base(p.Name()), path)
	}
	return os.Rename(p.Name(), path)
}

// Discard closes the file, and removes it unless it has been committed.
func (p *Pending) Discard() {
	p.Close()
	if p.dir != nil {
		_ = p.dir.Remove(filepath.Base(p.Name())) // A committed file no longer has this name.
		return
	}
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
