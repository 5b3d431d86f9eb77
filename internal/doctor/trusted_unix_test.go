//go:build unix

package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/pkitest"
)

// configWith loads settings in a folder whose keys/ holds a caller's key, and has the given mode.
func configWith(t *testing.T, role config.Role, mode os.FileMode, settings map[string]string) *config.Config {
	dir := filepath.Join(t.TempDir(), "etc")
	pkitest.Write(t, filepath.Join(dir, "keys", "alice_pub.pem"), "")
	pkitest.Write(t, filepath.Join(dir, "sshd_config"), "RevokedKeys "+filepath.Join(dir, "absent"))
	if err := os.Chmod(filepath.Join(dir, "keys"), mode); err != nil {
		t.Fatal(err)
	}
	settings["statedir"] = "state"
	return pkitest.Must(config.Of(role, dir, settings))
}

func TestOnlyTheFilesThatADaemonUsesCanStopIt(t *testing.T) {
	for _, c := range []struct {
		role          config.Role
		provider, key string
		isRefused     bool
	}{
		{config.Node, "ssl", "plugin.ssl_client_cert_dir", true},
		{config.Node, "x509", "plugin.ssl_client_cert_dir", false},
		{config.Node, "sshkey", "plugin.sshkey.client.publickey_dir", false},
		{config.Node, "x509", "libdir", true},
		{config.Broker, "x509", "libdir", false},
	} {
		err := CheckTrusted(configWith(t, c.role, 0o777, map[string]string{"securityprovider": c.provider, c.key: "keys"}))
		if (err != nil) != c.isRefused {
			t.Errorf("%s of a %s under %s: %v", c.key, c.role, c.provider, err)
		}
	}
}

func TestValidateFindsWhatWouldRefuseCallers(t *testing.T) {
	const untrusted, unreadable = "alice_pub.pem is not trusted", "every key is refused"
	for _, c := range []struct{ provider, key, value, want string }{
		{"ssl", "plugin.ssl_client_cert_dir", "keys", untrusted},
		{"sshkey", "plugin.sshkey.server.publickey_dir", "keys", untrusted},
		{"sshkey", "plugin.sshkey.server.revoked_keys", "absent", unreadable},
		{"sshkey", "plugin.sshkey.server.sshd_config", "sshd_config", unreadable},
	} {
		for provider, isFound := range map[string]bool{c.provider: true, "psk": false} {
			settings := map[string]string{"securityprovider": provider, "plugin.sshkey.server.sshd_config": "none"}
			settings[c.key] = c.value
			var r Report
			r.Validate(configWith(t, config.Node, 0o777, settings))
			if strings.Contains(fmt.Sprint(r.Findings), c.want) != isFound {
				t.Errorf("%s under %s: %v", c.key, provider, r.Findings)
			}
		}
	}
}
