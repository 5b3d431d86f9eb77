package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeysInBundlesNeedNoRestart(t *testing.T) {
	for _, k := range declared().all {
		if k.InBundle && (k.Restart != 0 || k.Secret || k.Env != "" || k.Accumulates) {
			t.Errorf("a bundle may set %s", k.Key)
		}
	}
}

func TestBundlesCannotChangeWhatANodeTrusts(t *testing.T) {
	for _, line := range []string{
		"identity = x", "statedir = x", "collectives = x", "securityprovider = psk", "plugin.psk = x",
		"plugin.x509.caller_ca = x", "plugin.x509.key = x", "plugin.x509.callers = x", "plugin.x509.crl = x",
		"plugin.sshkey.server.authorized_keys = x", "plugin.sshkey.server.learn_public_keys = 1",
		"plugin.ssl_client_cert_dir = x", "legacy.connector = redis", "plugin.nats.pool.1.ssl.ca = x",
		"rpcauthorization = 0", "RPCAuthorization = 0", "plugin.actionpolicy.allow_unconfigured = 1",
		"rpcaudit = 0", "plugin.rpcaudit.logfile = x", "plugin.sdb.vault.driver = env",
		"bundle.enabled = 0", "bundle.confirm_timeout = 1d", "libdir = x", "data.dir = x", "broker.admins = x",
	} {
		dir := t.TempDir()
		if err := os.Mkdir(filepath.Join(dir, SettingsPart), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, SettingsPart, "a.cfg"), []byte(line), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := configOf(t, Node, nil).WithBundle(dir)
		if err == nil || !strings.Contains(err.Error(), "a.cfg:1: a bundle may not set") {
			t.Errorf("%s: %v", line, err)
		}
	}
}
