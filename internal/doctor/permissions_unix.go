//go:build unix

package doctor

import (
	"os"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"example.org/muster/internal/base/shellword"
	"example.org/muster/internal/config"
)

// exposureOf looks only at the permissions for others. Sites grant group permissions on purpose.
func exposureOf(path string) (exposure, error) {
	info, err := os.Stat(path)
	if err != nil {
		return exposure{}, err
	}
	return exposure{read: info.Mode()&0o004 != 0, write: info.Mode()&0o002 != 0}, nil
}

func fixRead(path string) string { return shellword.Join("chmod", "o-rwx", path) }

func fixWrite(path string) string { return shellword.Join("chmod", "o-w", path) }

func checkWritable(path string) error { return unix.Access(path, unix.W_OK) }

// brokerAccount warns about keys that the packaged broker's account cannot read.
func (r *Report) brokerAccount(cfg *config.Config) {
	account, err := user.Lookup("muster")
	if err != nil || cfg.Dir() != config.SystemDirs()[0] {
		return
	}
	for _, key := range []config.Path{config.BrokerTLSKey, config.BrokerNodeCAKey, config.BrokerLogins} {
		info, err := os.Stat(key.Get(cfg))
		if err != nil {
			continue
		}
		owner, ok := info.Sys().(*syscall.Stat_t)
		if ok && strconv.Itoa(int(owner.Uid)) != account.Uid && info.Mode()&0o044 == 0 {
			r.Warn(checkPermissions, "the service muster-broker runs as muster, who cannot read "+key.Get(cfg),
				shellword.Join("chown", "muster", key.Get(cfg)))
		}
	}
}
