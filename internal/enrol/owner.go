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

// chownToBroker makes the packaged broker's account the owner of its keys. It does so only if that
// account exists and root is writing to the system's configuration directory.
func (f configDir) chownToBroker() error {
	account, err := user.Lookup(brokerUser)
	if err != nil || os.Geteuid() != 0 || !f.isSystem() {
		return nil // The broker will run as the current user, who already owns the keys.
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
