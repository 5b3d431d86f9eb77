package filemgr

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"example.org/muster/internal/base/atomicfile"
)

// Windows has access control lists instead of modes. Here a mode means one of
// two things: one that gives nothing to others closes the file to all but
// SYSTEM, the Administrators and the daemon's account; any other keeps the list
// that the file has or inherits.

const (
	noBlock  = 0
	noFollow = 0
)

func defaultTouchFile(stateDir string) string { return filepath.Join(stateDir, "touch") }

func attributesOf(fs.FileInfo) attributes { return attributes{0o644, -1, -1} }

func (a *attributes) setOwners(owner, group string) error {
	if owner != "" || group != "" {
		return errors.New("a Windows node cannot set a file's owner or group")
	}
	return nil
}

func (a attributes) private() bool { return a.mode&0o007 == 0 }

// ownList returns the file's list if it has one of its own, and otherwise nil.
func ownList(path string) *windows.SECURITY_DESCRIPTOR {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil || descriptor == nil {
		return nil
	}
	if control, _, err := descriptor.Control(); err != nil || control&windows.SE_DACL_PROTECTED == 0 {
		return nil
	}
	return descriptor
}

func (a attributes) heldBy(path string, _ attributes) bool {
	if !a.private() {
		return true
	}
	list := ownList(path)
	if list == nil {
		return false
	}
	// Compare with a file that was closed just now.
	probe, discard, err := stage(os.TempDir(), a)
	if err != nil {
		return false
	}
	defer discard()
	defer probe.Close()
	if atomicfile.Restrict(probe.Name()) != nil {
		return false
	}
	closed := ownList(probe.Name())
	return closed != nil && closed.String() == list.String()
}

// stage returns a new file on dir's volume, and a function that removes what is
// left of it. A private file is born in a closed directory, since a handle opened
// under an inherited list would outlive that list.
func stage(dir string, want attributes) (*os.File, func(), error) {
	if !want.private() {
		f, err := os.CreateTemp(dir, ".muster-put-*")
		return f, func() { os.Remove(f.Name()) }, err
	}
	closed, err := os.MkdirTemp(dir, ".muster-put-*")
	if err != nil {
		return nil, nil, err
	}
	var f *os.File
	if err = atomicfile.Restrict(closed); err == nil {
		f, err = os.Create(filepath.Join(closed, "file"))
	}
	if err != nil {
		os.RemoveAll(closed)
	}
	return f, func() { os.RemoveAll(closed) }, err
}

func (a attributes) apply(f, old *os.File) error {
	if a.private() {
		return atomicfile.Restrict(f.Name())
	}
	if old == nil {
		return nil
	}
	list := ownList(old.Name())
	if list == nil {
		return nil
	}
	acl, _, err := list.DACL()
	if err != nil {
		return err
	}
	return windows.SetNamedSecurityInfo(f.Name(), windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, acl, nil)
}
