//go:build unix

package trustedfile

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

const nonblocking = syscall.O_NONBLOCK

// CheckStrict applies the rules of sshd's StrictModes. The file, and each folder above it
// up to the user's home or the root, must belong to root, this process's account or the
// user, and must be writable only by its owner. u may be nil.
//
// It allows two things that give nobody else access. A folder of root's with the sticky
// bit, such as /tmp, may be above the file's own folder. What an unprivileged process
// owns may be writable by its account's private group.
func (f *File) CheckStrict(u *User) error {
	if u == nil {
		u = &User{}
	}
	return f.check(rules{strict: true, user: *u})
}

// CheckNotPublic refuses a file that every user could change or replace, whoever owns it.
func (f *File) CheckNotPublic() error { return f.check(rules{}) }

type rules struct {
	strict bool
	user   User
}

func (f *File) check(r rules) error {
	if err := r.checkPaths(f); err != nil {
		return fmt.Errorf("%s is not trusted, since %w", f.Path, err)
	}
	return nil
}

// checkPaths checks the folders of the path as it is written, where a link could be
// replaced, and those of the file that it leads to.
func (r rules) checkPaths(f *File) error {
	if err := r.checkEntry("it", f.info, false); err != nil {
		return err
	}
	written, err := filepath.Abs(f.Path)
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(written)
	if err != nil {
		return err
	}
	now, err := os.Stat(resolved)
	if err != nil || !os.SameFile(now, f.info) {
		return fmt.Errorf("%s was replaced while it was read", resolved)
	}
	if err := r.checkFolders(resolved); err != nil || written == resolved {
		return err
	}
	return r.checkFolders(written)
}

func (r rules) checkFolders(file string) error {
	home, _ := os.Stat(r.user.Home) // Without a home, the check goes on to the root.
	own := filepath.Dir(file)
	for dir := own; ; dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			return err
		}
		isHome := home != nil && os.SameFile(info, home)
		if err := r.checkEntry(dir, info, dir != own && !isHome); err != nil {
			return err
		}
		if isHome || dir == filepath.Dir(dir) {
			return nil
		}
	}
}

func (r rules) checkEntry(name string, info fs.FileInfo, mayBeSticky bool) error {
	stat := info.Sys().(*syscall.Stat_t)
	uid, mode := int(stat.Uid), info.Mode()
	switch {
	case r.strict && uid != 0 && uid != os.Geteuid() && uid != r.user.UID:
		return fmt.Errorf("%s belongs to another user (uid %d)", name, uid)
	case mode&fs.ModeSticky != 0 && mode.IsDir() && (!r.strict || mayBeSticky && uid == 0):
		return nil
	case mode&0o002 != 0:
		return fmt.Errorf("anyone may write to %s; run chmod go-w on it", name)
	case r.strict && mode&0o020 != 0 && !isOwnPrivateGroup(uid, int(stat.Gid)):
		return fmt.Errorf("a group may write to %s; run chmod g-w on it", name)
	}
	return nil
}

// isOwnPrivateGroup reports whether the ids are those of this unprivileged process, and its
// group is named after its account. Systems that make such groups default to umask 002.
func isOwnPrivateGroup(uid, gid int) bool {
	if uid == 0 || uid != os.Geteuid() || gid != os.Getegid() {
		return false
	}
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return false
	}
	group, err := user.LookupGroupId(strconv.Itoa(gid))
	return err == nil && group.Name == account.Username
}
