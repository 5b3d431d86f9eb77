//go:build integration

package secrets_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const rootToken = "root-token-of-the-test"

// A vault is a real "vault server -dev-tls" on loopback.
type vault struct {
	t      *testing.T
	url    string
	caFile string
	client *http.Client
}

func startVault(t *testing.T) *vault {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address, dir := listener.Addr().String(), t.TempDir()
	listener.Close()
	var output bytes.Buffer
	cmd := exec.Command("vault", "server", "-dev", "-dev-tls", "-dev-no-store-token",
		"-dev-tls-cert-dir="+dir, "-dev-listen-address="+address, "-dev-root-token-id="+rootToken)
	// The cluster port would otherwise be the next one up, which may be taken.
	settings := filepath.Join(dir, "vault.hcl")
	if err := os.WriteFile(settings, []byte("disable_clustering = true\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd.Args = append(cmd.Args, "-config="+settings)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + dir}, &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; .ci/install/vault.sh installs Vault", err)
	}
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	t.Cleanup(func() { _ = cmd.Process.Kill(); <-ended })

	v := &vault{t: t, url: "https://" + address, caFile: filepath.Join(dir, "vault-ca.pem")}
	for deadline := time.After(2 * time.Minute); !v.ready(); {
		select {
		case <-ended:
			t.Fatalf("Vault ended:\n%s", &output)
		case <-deadline:
			t.Fatal("Vault did not become ready")
		case <-time.After(50 * time.Millisecond):
		}
	}
	return v
}

// ready reports whether the KV 2 engine at secret/, which is set up last, works.
func (v *vault) ready() bool {
	ca, err := os.ReadFile(v.caFile)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(ca) {
		return false
	}
	v.client = &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	}
	status, _, _ := v.send(http.MethodGet, "secret/config", "")
	return status == http.StatusOK
}

func (v *vault) send(method, path, body string) (int, []byte, error) {
	req, err := http.NewRequestWithContext(v.t.Context(), method, v.url+"/v1/"+path, bytes.NewBufferString(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("X-Vault-Token", rootToken)
	resp, err := v.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return resp.StatusCode, reply, err
}

type vaultReply struct {
	Auth struct {
		Token string `json:"client_token"`
	}
	Data struct {
		RoleID   string `json:"role_id"`
		SecretID string `json:"secret_id"`
	}
}

// do makes a call as root, which must succeed.
func (v *vault) do(method, path, body string) vaultReply {
	v.t.Helper()
	status, text, err := v.send(method, path, body)
	var reply vaultReply
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, &reply)
	}
	if err != nil || status/100 != 2 {
		v.t.Fatalf("%s %s: %d %s %v", method, path, status, text, err)
	}
	return reply
}

func (v *vault) post(path, body string) vaultReply {
	v.t.Helper()
	return v.do(http.MethodPost, path, body)
}

// appRole makes a role with the policy "node", and returns its IDs.
func (v *vault) appRole(name string, secretIDUses int) (roleID, secretID string) {
	uses, _ := json.Marshal(secretIDUses)
	v.post("auth/approle/role/"+name, `{"token_policies":["node"],"secret_id_num_uses":`+string(uses)+`}`)
	return v.do(http.MethodGet, "auth/approle/role/"+name+"/role-id", "").Data.RoleID,
		v.post("auth/approle/role/"+name+"/secret-id", "{}").Data.SecretID
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// populate stores value in the field "password" of secret/db (KV 2) and of
// teams/old/db (KV 1), which the policy "node" may read, and of secret/admin.
func (v *vault) populate(value string) {
	v.post("sys/mounts/teams/old", `{"type":"kv","options":{"version":"1"}}`)
	v.post("sys/auth/approle", `{"type":"approle"}`)
	v.post("sys/auth/cert", `{"type":"cert"}`)
	v.post("sys/policies/acl/node", `{"policy":`+quoted(`
		path "secret/data/db*" { capabilities = ["read"] }
		path "teams/old/*" { capabilities = ["read"] }`)+`}`)
	fields := `{"password":` + quoted(value) + `,"port":5432,"none":null}`
	v.post("secret/data/db", `{"data":`+fields+`}`)
	v.post("secret/data/admin", `{"data":`+fields+`}`)
	v.post("teams/old/db", fields)
}
