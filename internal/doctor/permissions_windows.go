package doctor

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"

	"example.org/muster/internal/config"
)

// exposureOf combines the rights that the file's ACL grants to Everyone, Authenticated Users and
// Users.
func exposureOf(path string) (exposure, error) {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return exposure{}, err
	}
	acl, _, err := descriptor.DACL()
	if err != nil || acl == nil { // A file without an ACL is open to everyone.
		return exposure{read: true, write: true}, err
	}
	var allowed windows.ACCESS_MASK
	for i := range uint32(acl.AceCount) {
		var ace *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(acl, i, &ace); err != nil {
			return exposure{}, err
		}
		if ace.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE || ace.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0 {
			continue
		}
		who := (*windows.SID)(unsafe.Pointer(&ace.SidStart))
		if who.IsWellKnown(windows.WinWorldSid) || who.IsWellKnown(windows.WinAuthenticatedUserSid) ||
			who.IsWellKnown(windows.WinBuiltinUsersSid) {
			allowed |= ace.Mask
		}
	}
	return exposure{
		read:  allowed&(windows.FILE_READ_DATA|windows.GENERIC_READ|windows.GENERIC_ALL) != 0,
		write: allowed&(windows.FILE_WRITE_DATA|windows.FILE_APPEND_DATA|windows.GENERIC_WRITE|windows.GENERIC_ALL) != 0,
	}, nil
}

// fixRead names SYSTEM and the Administrators by SID, because their names depend on the language.
func fixRead(path string) string {
	rights := "F"
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		rights = "(OI)(CI)F"
	}
	return `icacls "` + path + `" /inheritance:r /remove:g *S-1-1-0 *S-1-5-11 *S-1-5-32-545` +
		` /grant:r "*S-1-5-18:` + rights + `" "*S-1-5-32-544:` + rights + `"`
}

func fixWrite(path string) string { return fixRead(path) }

func checkWritable(path string) error {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return err
	}
	// Backup semantics let a directory be opened too.
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(
		name,
		windows.FILE_WRITE_DATA,
		share,
		nil,
		windows.OPEN_EXISTING,
		windows.FILE_FLAG_BACKUP_SEMANTICS,
		0,
	)
	if err != nil {
		return err
	}
	return windows.CloseHandle(handle)
}

func (*Report) brokerAccount(*config.Config) {}
