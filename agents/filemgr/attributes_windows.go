package filemgr

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"example.org/muster/internal/base/atomicfile"
)

// Windows has access control lists instead of modes, so a mode has only two meanings. A
// mode that gives others no access restricts the file to SYSTEM, the Administrators and
// the daemon's account. Any other mode keeps the list that the file has or inherits.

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

// protectedACL returns the file's access control list, or nil if the file inherits its
// list.
func protectedACL(path string) *windows.SECURITY_DESCRIPTOR {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil || descriptor == nil {
		return nil
	}
	if control, _, err := descriptor.Control(); err != nil || control&windows.SE_DACL_PROTECTED == 0 {
		return nil
	}
	return descriptor
}

func (a attributes) alreadySet(path string, _ attributes) bool {
	if !a.private() {
		return true
	}
	list := protectedACL(path)
	if list == nil {
		return false
	}
	// Compare the list with that of a newly restricted file.
	probe, discard, err := createTemp(os.TempDir(), a)
	if err != nil {
		return false
	}
	defer discard()
	if atomicfile.Restrict(probe.Name()) != nil {
		return false
	}
	restricted := protectedACL(probe.Name())
	return restricted != nil && restricted.String() == list.String()
}

// createTemp returns a new file on dir's volume, and a function that removes it unless
// it has been renamed. A private file is created in a restricted directory, because a
// handle opened under an inherited list stays valid after the list changes.
func createTemp(dir string, want attributes) (*atomicfile.Pending, func(), error) {
	if !want.private() {
		f, err := atomicfile.Create(dir, tempPrefix)
		return f, f.Discard, err
	}
	restricted, err := os.MkdirTemp(dir, tempPrefix)
	if err != nil {
		return nil, nil, err
	}
	var f *atomicfile.Pending
	err = atomicfile.Restrict(restricted)
	if err == nil {
		f, err = atomicfile.Create(restricted, tempPrefix)
	}
	if err != nil {
		os.RemoveAll(restricted)
	}
	return f, func() {
		f.Discard()
		os.RemoveAll(restricted)
	}, err
}

func (a attributes) apply(f, old *os.File) error {
	if a.private() {
		return atomicfile.Restrict(f.Name())
	}
	if old == nil {
		return nil
	}
	list := protectedACL(old.Name())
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
