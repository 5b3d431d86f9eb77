package textfile

import (
	"io/fs"
	"os"
	"time"
)

// A Stamp records a file's metadata at one moment, so that polling can detect changes.
// The zero Stamp means that the file is missing or inaccessible.
type Stamp struct{ info fs.FileInfo }

// Stat returns the stamp of the file at path.
func Stat(path string) Stamp {
	if path == "" { // An optional file that is not configured costs no system call.
		return Stamp{}
	}
	info, _ := os.Stat(path)
	return Stamp{info}
}

// Exists reports whether the file existed and was accessible.
func (s Stamp) Exists() bool { return s.info != nil }

// Irregular reports whether it is a folder, a pipe or a device.
func (s Stamp) Irregular() bool { return s.info != nil && !s.info.Mode().IsRegular() }

// Changed returns when the file last changed, or the zero time if it did not exist.
func (s Stamp) Changed() time.Time {
	if s.info == nil {
		return time.Time{}
	}
	return changed(s.info)
}

// Same reports whether both stamps are of the same file, unchanged.
func (s Stamp) Same(o Stamp) bool {
	if s.info == nil || o.info == nil {
		return s.info == nil && o.info == nil
	}
	return os.SameFile(s.info, o.info) && s.info.Size() == o.info.Size() &&
		s.info.Mode() == o.info.Mode() && s.info.ModTime().Equal(o.info.ModTime()) && s.Changed().Equal(o.Changed())
}
