package enrol

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
)

// brokerUser is the account that the packages run the broker as.
const brokerUser = "muster"

// handToBroker lets the packaged broker read its keys, where root has written
// them to the system's directory and that account exists.
func (f folder) handToBroker() error {
	account, err := user.Lookup(brokerUser)
	if err != nil || os.Geteuid() != 0 || !f.isSystem() {
		return nil // Without the account, the broker runs as whoever ran this.
	}
	uid, err := strconv.Atoi(account.Uid)
	if err != nil {
		return err
	}
	return filepath.WalkDir(f.path("broker"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, uid, -1)
	})
}
