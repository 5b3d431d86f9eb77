//go:build integration

package secrets_test

import (
	"net/http"
	"strings"
	"testing"

	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
)

// TestVaultDriver tests the driver against a real Vault server.
func TestVaultDriver(t *testing.T) {
	const value = "hunter2 \"é\""
	v := startVault(t)
	v.populate(value)
	v.post("secret/data/db gone", `{"data":{"password":"x"}}`)
	v.do(http.MethodDelete, "secret/data/db gone", "")
	v.post("secret/data/db a+b@c&d", `{"data":{"password":"odd"}}`)
	v.post("sys/mounts/transit", `{"type":"transit"}`)

	profile := func(settings ...string) *secrets.Resolver {
		all := map[string]string{
			"plugin.sdb.v.driver": "vault", "plugin.sdb.v.url": v.url + "/", "plugin.sdb.v.ca_file": v.caFile,
		}
		for _, s := range settings {
			name, text, _ := strings.Cut(s, "=")
			all["plugin.sdb.v."+name] = text
		}
		cfg, err := config.Of(config.Node, t.TempDir(), all)
		if err != nil {
			t.Fatal(err)
		}
		return secrets.New(cfg)
	}
	gives := func(r *secrets.Resolver, key, want string) {
		t.Helper()
		if got, err := r.Resolve(t.Context(), secrets.Ref{Profile: "v", Key: key}); err != nil || string(got) != want {
			t.Errorf("%s = %q, %v; want %q", key, got, err, want)
		}
	}
	fails := func(r *secrets.Resolver, key, want string) {
		t.Helper()
		_, err := r.Resolve(t.Context(), secrets.Ref{Profile: "v", Key: key})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v; want the error %q", key, err, want)
		}
	}

	token := "token=" + v.post("auth/token/create", `{"policies":["node"]}`).Auth.Token
	r := profile(token)
	gives(r, "secret/db/password", value)
	gives(r, "teams/old/db/password", value)
	gives(r, "secret/db/port", "5432")
	gives(r, "secret/db a+b@c&d/password", "odd")
	fails(r, "secret/db/none", "empty")
	fails(r, "secret/db/pasword", `no field "pasword"`)
	fails(r, "teams/old/db/pasword", `no field "pasword"`)
	fails(r, "secret/db2/password",
		"read the secret: GET "+v.url+"/v1/secret/data/db2 as the token from plugin.sdb.v.token: 404")
	fails(r, "secret/db gone/password", "the latest version is deleted")
	fails(r, "secret/admin/password", "permission denied")
	fails(r, "absent/db/password", "no engine is mounted there")
	fails(r, "secret/db", "below the mount")
	gives(profile(token, "mount=secret"), "db/password", value)
	gives(profile(token, "mount=/teams/old/", "kv_version=1"), "db/password", value)
	gives(profile(token, "mount=secret", "kv_version=2"), "db/password", value)
	fails(profile(token, "ca_file="), "secret/db/password", "failed to verify certificate")
	fails(profile(token, "server_name=other.example.com"), "secret/db/password", "not other.example.com")
	fails(profile("token=hunter2"), "secret/db/password", "403")

	// Even a token that may read everything has one key for each secret, and
	// reads nothing but secrets.
	root := profile("token=" + rootToken)
	gives(root, "secret/admin/password", value)
	fails(root, "secret/data/admin/password", "404")
	fails(root, "auth/token/lookup-self/id", "not a key-value engine")
	fails(root, "root/auth/token/lookup-self/id", "")
	fails(root, "root/secret/admin/password", "")
	fails(root, "transit/keys/k/name", `"transit", not kv`)
	fails(profile("token="+rootToken, "mount=secret", "kv_version=1"), "db/password", "versioned K/V")

	// A forbidden path costs no second login, which this secret ID would not allow.
	roleID, secretID := v.appRole("once", 1)
	r = profile("role_id="+roleID, "secret_id="+secretID)
	gives(r, "secret/db/password", value)
	fails(r, "secret/admin/password", "read the secret")
	gives(r, "secret/db/password", value)
	fails(profile("role_id="+roleID, "secret_id=hunter2"), "secret/db/password",
		"log in: POST "+v.url+"/v1/auth/approle/login as the AppRole")

	roleID, secretID = v.appRole("many", 0)
	r = profile("role_id="+roleID, "secret_id="+secretID)
	gives(r, "secret/db/password", value)
	v.post("sys/leases/revoke-prefix/auth/approle/login", `{"sync":true}`)
	gives(r, "secret/db/password", value)

	v.post("sys/seal", "")
	fails(r, "secret/db/password", "sealed (tried 3 times)")
}
