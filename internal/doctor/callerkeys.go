package doctor

import (
	"os"
	"path/filepath"
	"strings"

	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/trust"
)

// callerKeys reports what a node finds only when a request arrives: files of callers' keys that
// others can change, and revoked keys that cannot be read. A node that refuses its callers cannot
// be repaired through mco, so mcod --check must find these first.
func (r *Report) callerKeys(cfg *config.Config) {
	uses := func(key config.Key) bool { return cfg.Uses(config.Setting{Key: key.Name()}) }
	for _, key := range []config.Path{config.SSLClientCertDir, config.SSHKeyServer.PublicKeyDir()} {
		if uses(key) && cfg.IsSet(key) {
			r.keyFolder(key.Get(cfg))
		}
	}
	if uses(config.SSHDConfig) {
		if err := trust.CheckRevokedSSHKeys(cfg); err != nil {
			r.Fail("keys", err.Error(), "correct what it names; docs/providers.md says what a node refuses")
		}
	}
}

// keyFolder reports each file of a caller's keys that the node would refuse.
func (r *Report) keyFolder(dir string) {
	entries, _ := os.ReadDir(dir) // Loading the provider reports a folder that it needs.
	for _, entry := range entries {
		if entry.IsDir() || !strings.HasSuffix(entry.Name(), ".pem") {
			continue
		}
		if err := trustedfile.Check(filepath.Join(dir, entry.Name())); err != nil {
			r.Fail("keys", err.Error(),
				"give the file and its folders to root or the daemon's account; until then that caller is refused")
		}
	}
}
