package trustedfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// trustedInstaller is the service that owns the system drive's root and Program Files.
const trustedInstaller = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"

// CheckOwners returns an error unless path, all that is below it and each folder above it
// belong to SYSTEM, the Administrators, TrustedInstaller or this process's account. An
// owner can always rewrite an object's ACL, so no ACL keeps the owner out. What does not
// exist is skipped.
func CheckOwners(path string) error {
	self, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return err
	}
	for dir := path; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if err := checkOwner(dir, self.User.Sid); err != nil {
			return err
		}
	}
	if err := checkOwner(path, self.User.Sid); err != nil {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return nil
	}
	// DirFS follows a link at its root, which filepath.WalkDir does not.
	return fs.WalkDir(os.DirFS(path), ".", func(name string, _ fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("checking the owners in %s: %w", path, err)
		}
		return checkOwner(filepath.Join(path, name), self.User.Sid)
	})
}

// checkOwner checks both a link or a junction, and what it leads to.
func checkOwner(path string, self *windows.SID) error {
	for _, flags := range []uint32{windows.FILE_FLAG_OPEN_REPARSE_POINT, 0} {
		owner, err := ownerOf(path, flags)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return &fs.PathError{Op: "read the owner of", Path: path, Err: err}
		}
		trusted := owner.IsWellKnown(windows.WinLocalSystemSid) ||
			owner.IsWellKnown(windows.WinBuiltinAdministratorsSid) ||
			owner.String() == trustedInstaller || owner.Equals(self)
		if !trusted {
			return fmt.Errorf("%[1]s belongs to %[2]s, and not to SYSTEM, the Administrators or this account; "+
				`remove it, or check what it holds and run: icacls "%[1]s" /setowner *S-1-5-32-544 /T`,
				path, accountName(owner))
		}
	}
	return nil
}

func ownerOf(path string, flags uint32) (*windows.SID, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	// Backup semantics let a directory be opened too.
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(
		name, windows.READ_CONTROL, share, nil, windows.OPEN_EXISTING, flags|windows.FILE_FLAG_BACKUP_SEMANTICS, 0,
	)
	if err != nil {
		return nil, err
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // Nothing was written.
	descriptor, err := windows.GetSecurityInfo(handle, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return nil, err
	}
	owner, _, err := descriptor.Owner()
	if err == nil && owner == nil {
		err = errors.New("it has none")
	}
	return owner, err
}

func accountName(sid *windows.SID) string {
	account, domain, _, err := sid.LookupAccount("")
	if err != nil {
		return sid.String()
	}
	return domain + `\` + account
}
