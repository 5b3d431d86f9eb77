package filemgr

import (
	"fmt"
	"io/fs"
)

// attributes are a file's permissions and owners. An id of -1 is the default.
type attributes struct {
	mode     fs.FileMode
	uid, gid int
}

// specialBits maps chmod's setuid, setgid and sticky bits to Go's.
func specialBits() map[uint64]fs.FileMode {
	return map[uint64]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}
}

func octal(mode fs.FileMode) string {
	n := uint64(mode.Perm())
	for bit, flag := range specialBits() {
		if mode&flag != 0 {
			n |= bit
		}
	}
	return fmt.Sprintf("%04o", n)
}
