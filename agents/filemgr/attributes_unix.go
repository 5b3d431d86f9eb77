//go:build unix

package filemgr

import (
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/runner"
)

const (
	noBlock  = syscall.O_NONBLOCK | syscall.O_NOCTTY
	noFollow = syscall.O_NOFOLLOW
)

func defaultTouchFile(string) string { return "/var/run/mcollective.plugin.filemgr.touch" }

func attributesOf(info fs.FileInfo) attributes {
	st := info.Sys().(*syscall.Stat_t)
	return attributes{info.Mode(), int(st.Uid), int(st.Gid)}
}

func (a *attributes) setOwners(owner, group string) (err error) {
	if owner != "" {
		a.uid, err = idOf(owner, func(name string) (int, error) {
			account, err := runner.LookupUser(name)
			return account.UID, err
		})
	}
	if group != "" && err == nil {
		a.gid, err = idOf(group, runner.LookupGroup)
	}
	return err
}

// idOf returns the id of a user or group. A number is used without a look-up, because
// the owners of a container's files may have no names on the host.
func idOf(name string, lookup func(string) (int, error)) (int, error) {
	if id, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(id), nil
	}
	return lookup(name)
}

// alreadySet reports whether a file with the attributes have needs no change.
func (a attributes) alreadySet(_ string, have attributes) bool { return a == have }

// createTemp returns a new file in dir that only this user can open, and a function
// that removes it unless it has been renamed.
func createTemp(dir string, _ attributes) (*atomicfile.Pending, func(), error) {
	f, err := atomicfile.Create(dir, tempPrefix)
	return f, f.Discard, err
}

// apply gives f the attributes, and the labels of the file that it replaces, if
// any. The mode comes last because a change of owner clears setuid.
func (a attributes) apply(f, old *os.File) error {
	if err := f.Chown(a.uid, a.gid); err != nil {
		return err
	}
	if old != nil {
		if err := copyLabels(f, old); err != nil {
			return err
		}
	}
	return f.Chmod(a.mode)
}
