//go:build unix

package dirowner

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Of returns the owner of the first of the paths that exists. It returns nil if that
// is root, if none exists, or if this process does not run as root.
func Of(paths ...string) *Owner {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
			return &Owner{int(stat.Uid), int(stat.Gid)}
		}
		break
	}
	return nil
}

// Do runs work with the owner's effective ids, or as it is if o is nil. The ids are
// those of the whole process, so a daemon must not call this. Unlike a later chown,
// it leaves the right owner even if the process is killed.
func (o *Owner) Do(work func() error) (err error) {
	if o == nil {
		return work()
	}
	gid := os.Getegid()
	defer func() { err = errors.Join(err, syscall.Seteuid(0), syscall.Setegid(gid)) }()
	if err := errors.Join(syscall.Setegid(o.GID), syscall.Seteuid(o.UID)); err != nil {
		return fmt.Errorf("acting as user %d: %w", o.UID, err)
	}
	return work()
}
