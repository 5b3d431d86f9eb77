package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/config"
)

const checkPermissions = "permissions"

// An exposure says whether ordinary users, other than a file's owner, can read or write the file.
type exposure struct{ read, write bool }

func (r *Report) permissions(cfg *config.Config) {
	before := len(r.Findings)
	private, _ := sensitiveFiles(cfg, cfg.Settings())
	for _, path := range private {
		// The check that needs a file reports an error in examining it.
		if exposed, err := exposureOf(path); err == nil && exposed.read {
			r.Fail(checkPermissions, path+" holds a secret, and any user can read it", fixRead(path))
		}
	}
	r.trusted(cfg)
	if cfg.Role() != config.Client {
		r.writable(cfg, "statedir", config.StateDir.Get(cfg))
	}
	if cfg.Role() == config.Node && config.Audit.Get(cfg) {
		r.writable(cfg, "plugin.rpcaudit.logfile", config.AuditLogFile.Get(cfg))
	}
	if cfg.Role() == config.Broker {
		r.brokerAccount(cfg)
	}
	r.okSince(before, checkPermissions, "secrets are private, and not every user can change the configuration")
}

// sensitiveFiles returns the files that other users must not read, and those that they must not
// change, among the configuration's own files and those that the settings name.
func sensitiveFiles(cfg *config.Config, settings []config.Setting) (private, trusted []string) {
	endsWith := func(key string, suffixes []string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
	}
	trusted = append(cfg.Files(), cfg.Dir())
	for _, file := range cfg.Files() {
		trusted = append(trusted, filepath.Dir(file))
	}
	secretValues := []string{"psk", "pass", "password", "passphrase", "token", "secret", "secret_id", "api_key"}
	privatePaths := []string{
		".key", "_key", "_private", "key_file", "token_file", "secret_id_file", "identity_file", "broker.logins",
	}
	trustedPaths := []string{
		"_ca", ".ca", "ca_file", ".crl", "_dir", "known_hosts", "authorized_keys",
		"libdir", "statedir", "plugin.yaml", "classesfile", "data.dir", ".revoked_keys",
	}
	for _, s := range settings {
		switch {
		case s.Value == config.Masked && endsWith(s.Key, secretValues):
			if i := strings.LastIndex(s.Source, ":"); i > 0 {
				private = append(private, s.Source[:i])
			}
		case !filepath.IsAbs(s.Value):
		case endsWith(s.Key, privatePaths):
			private = append(private, s.Value)
		case endsWith(s.Key, trustedPaths):
			trusted = append(trusted, cfg.Paths(s)...)
		}
	}
	if cfg.Role() == config.Node {
		trusted = append(trusted, cfg.PolicyDir())
		entries, _ := os.ReadDir(cfg.PolicyDir()) // The check of policies reports a failure.
		for _, entry := range entries {
			trusted = append(trusted, filepath.Join(cfg.PolicyDir(), entry.Name()))
		}
	}
	return private, trusted
}

// writable checks that this user can write path, or create it.
func (r *Report) writable(cfg *config.Config, key, path string) {
	for path != filepath.Dir(path) {
		if _, err := os.Stat(path); !os.IsNotExist(err) {
			break
		}
		path = filepath.Dir(path)
	}
	if err := checkWritable(path); err != nil {
		r.Fail(checkPermissions, "this user cannot write "+path+": "+err.Error(),
			"run this as the daemon's user, or change "+key+" in "+cfg.File())
	}
}
