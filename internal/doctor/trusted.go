package doctor

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/config"
)

// CheckTrusted returns an error if an ordinary user could control a daemon through its
// configuration, policies, CAs, agents or state. That is so if every user can change one
// of them or, on Windows, if another account owns one.
func CheckTrusted(cfg *config.Config) error {
	var r Report
	r.trusted(cfg)
	if len(r.Findings) == 0 {
		return nil
	}
	return fmt.Errorf("%s\nfix: %s", r.Findings[0].Message, r.Findings[0].Fix)
}

func (r *Report) trusted(cfg *config.Config) {
	inUse := slices.DeleteFunc(cfg.Settings(), func(s config.Setting) bool { return !cfg.Uses(s) })
	private, trusted := sensitiveFiles(cfg, inUse)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(private, trusted)))) {
		if info, err := os.Stat(path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			continue // Writing to a device such as /dev/null does not change what is read from it.
		}
		if cfg.Role() != config.Client {
			if err := trustedfile.CheckOwners(path); err != nil {
				r.Fail(checkPermissions, err.Error(), "correct it as an administrator; docs/windows.md has the rules")
			}
		}
		// The check that needs a file reports an error in examining it.
		if exposed, err := exposureOf(path); err == nil && exposed.write {
			r.Fail(checkPermissions, "any user can change "+path, fixWrite(path))
		}
	}
}

// adminKeys warns of the keys that mcod init leaves beside a broker for a trial, if other
// hosts can reach that broker.
func (r *Report) adminKeys(cfg *config.Config) {
	host := config.BrokerHost.Get(cfg)
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return
	}
	for _, name := range []string{"caller-ca.key", "operator.key"} {
		path := filepath.Join(cfg.Dir(), "admin", name)
		if _, err := os.Stat(path); err == nil {
			r.Warn("keys", path+" can command the fleet, and is on a broker's host",
				"move admin/ and client.cfg to the administrator's machine, as docs/getting-started.md shows")
		}
	}
}
