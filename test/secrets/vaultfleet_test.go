//go:build integration

package secrets_test

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// TestNodesLogInToVault gives each of three nodes another way to log in.
func TestNodesLogInToVault(t *testing.T) {
	secret := rand.Text()
	v := startVault(t)
	v.populate(secret)
	f := fleettest.New(t, "--nodes", "3", "--agents", "shell")
	wire := tapFleet(t, f)

	token := v.post("auth/token/create", `{"policies":["node"]}`).Auth.Token
	roleID, secretID := v.appRole("nodes", 0)
	v.post("auth/cert/certs/nodes", `{"token_policies":["node"],"allowed_common_names":["node3.lab"],"certificate":`+
		quoted(string(below(t, filepath.Join(f.Dir, "credentials", "node-ca.pem"))))+`}`)
	f.Append(f.NodeFile("node1.lab", "token"), token)
	for node, login := range map[string]string{
		"node1.lab": "token_file = token",
		"node2.lab": "role_id = " + roleID + "\nsecret_id = " + secretID,
		"node3.lab": "auth = cert",
	} {
		f.Append(f.NodeFile(node, "server.cfg"), "loglevel = debug")
		for line := range strings.Lines("driver = vault\nurl = " + v.url + "/\nca_file = " + v.caFile + "\n" + login) {
			f.Append(f.NodeFile(node, "server.cfg"), "plugin.sdb.vault."+line)
		}
		f.Append(f.NodeFile(node, "policies", "secrets.policy"), "allow\tcert=operator\tvault/*\t*\t*")
		check := f.Run("mcod", "secrets", "check", "--config", f.NodeFile(node, "server.cfg")).
			Expect(0, "profile vault (vault): logged in to "+v.url)
		if holds([]byte(check.Stdout+check.Stderr), token) || holds([]byte(check.Stdout+check.Stderr), secretID) {
			t.Errorf("a credential is shown: %s", check)
		}
	}
	f.StartAll()

	use := func(key, value string) {
		t.Helper()
		r := f.MCO("rpc", "shell", "run", `command=printf %s "$PW" | sha256sum; echo "$PW"`, "--secret",
			"env.PW=sdb://vault/"+key, "--all", "--json").Expect(0)
		want := fmt.Sprintf(`%x  -\n[masked]\n`, sha256.Sum256([]byte(value)))
		for _, node := range f.Names {
			if data := string(r.Entries()[node].Data); !strings.Contains(data, want) {
				t.Errorf("%s on %s: %s", key, node, data)
			}
		}
	}
	use("secret/db/password", secret)
	use("teams/old/db/password", secret)
	rotated := rand.Text()
	v.post("secret/data/db", `{"data":{"password":`+quoted(rotated)+`}}`)
	use("secret/db/password", rotated)

	f.MCO("rpc", "shell", "run", "command=true", "--secret", "env.PW=sdb://vault/secret/admin/password", "--all",
		"--json").
		Expect(2, "not started", "GET "+v.url+"/v1/secret/data/admin as the certificate of node3.lab: 403").
		ExpectOutcomes(map[string]client.Outcome{
			"node1.lab": client.Failed, "node2.lab": client.Failed, "node3.lab": client.Failed,
		})

	// Vault's role is for node3.lab alone.
	f.Append(f.NodeFile("node1.lab", "server.cfg"), "plugin.sdb.vault.auth = cert")
	f.Run("mcod", "secrets", "check", "--config", f.NodeFile("node1.lab", "server.cfg")).
		Expect(1, "/v1/auth/cert/login as the certificate of node1.lab")

	traffic := wire.recording()
	if !holds(traffic, "sdb://vault/secret/db/password") {
		t.Error("the search does not find the reference in the traffic")
	}
	for _, hidden := range []string{secret, rotated, token, secretID} {
		if holds(traffic, hidden) {
			t.Errorf("the traffic holds %s", hidden)
		}
	}
}
