package secrets

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// These tests cover what a development server cannot show: namespaces, standby
// servers and faults. test/secrets has those against a real Vault.

func serveVault(h *host, handler http.HandlerFunc, settings ...string) *Resolver {
	s := httptest.NewTLSServer(handler)
	h.Cleanup(s.Close)
	h.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	return h.resolver("@v.driver = vault\n@v.ca_file = ca.pem\n@v.mount = kv\n@v.kv_version = 1\n@v.url = "+s.URL,
		strings.Join(settings, "\n"))
}

func TestVaultSendsTheNamespaceWithEveryCall(t *testing.T) {
	h := newHost(t)
	r := serveVault(h, func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("X-Vault-Namespace") + " " + r.Header.Get("X-Vault-Request") + " " +
			r.Header.Get("X-Vault-Token") + " " + r.RequestURI {
		case "eu/ops true  /v1/auth/apps/eu/login":
			fmt.Fprint(w, `{"auth":{"client_token":"t1","lease_duration":60}}`)
		case "eu/ops true t1 /v1/kv/my%20db":
			fmt.Fprint(w, `{"data":{"password":"pw"}}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}, "@v.namespace = eu/ops", "@v.role_id = role", "@v.auth_mount = /apps/eu/")
	h.gives(r, "v/my db/password", "pw")
}

func TestVaultRedirects(t *testing.T) {
	h := newHost(t)
	var reached atomic.Bool
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer plain.Close()
	r := serveVault(h, func(w http.ResponseWriter, r *http.Request) {
		next := map[string]string{
			"/v1/kv/twice": "/v1/kv/once", "/v1/kv/once": "/v1/kv/active", "/v1/kv/plain": plain.URL,
		}[r.URL.Path]
		if next != "" {
			http.Redirect(w, r, next, http.StatusTemporaryRedirect)
			return
		}
		fmt.Fprintf(w, `{"data":{"token":%q}}`, r.Header.Get("X-Vault-Token"))
	}, "@v.token = t1")
	h.gives(r, "v/once/token", "t1")
	h.fails(r, "v/twice/token", "307")
	h.fails(r, "v/plain/token", "not https")
	if reached.Load() {
		t.Error("the token went out without TLS")
	}
}

func TestVaultFaults(t *testing.T) {
	h := newHost(t)
	r := serveVault(h, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1/kv/echo":
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"errors":["bad\n\u001b[2J token %s"]}`, r.Header.Get("X-Vault-Token"))
		case "/v1/kv/huge":
			fmt.Fprint(w, strings.Repeat(" ", maxReply+1))
		default:
			fmt.Fprint(w, `{"data": hunter2}`)
		}
	}, "@v.token = hunter2", "@v.timeout = 60")
	h.fails(r, "v/echo/f", `400 Bad Request: bad \x1b[2J token [masked]`, "as the token from plugin.sdb.v.token")
	h.fails(r, "v/huge/f", "1 MiB")
	h.fails(r, "v/garbled/f", "not what Vault sends")
	h.fails(r, "v/field", "PATH/FIELD")

	r = serveVault(h, func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
	}, "@v.token = t1", "@v.timeout = 50ms")
	h.fails(r, "v/hangs/f", "tried 3 times")
}

func TestVaultSettings(t *testing.T) {
	h := newHost(t)
	h.fails(h.resolver("@v.driver = vault", "@v.kv_version = 2", "@v.ca_file = server.cfg",
		"@v.cert_file = absent.pem"), "v/a/b",
		"no URL in plugin.sdb.v.url or $VAULT_ADDR", "gives no PEM certificate", "needs plugin.sdb.v.mount",
		"no client key", "absent.pem",
		"no token in plugin.sdb.v.token or plugin.sdb.v.token_file or $VAULT_TOKEN")
	h.env = map[string]string{"VAULT_ADDR": "https://127.0.0.1:2", "VAULT_TOKEN": "hunter2"}
	h.fails(h.resolver("@v.driver = vault", "@v.url = https://127.0.0.1:1"), "v/a/b", "no token")
}

func TestBaseURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://Store.example.com":      "https://store.example.com",
		"HTTPS://store.example.com/api/": "https://store.example.com/api",
		"http://127.0.0.1:8200//":        "http://127.0.0.1:8200",
		"http://[::1]:8200":              "http://[::1]:8200",
		"http://store.example.com":       "",
		"http://127.0.0.1.example.com":   "",
		"store.example.com:8200":         "",
		"https://u:hunter2@example.com":  "",
		"https://example.com/?x=hunter2": "",
		"https://":                       "",
	} {
		if got, err := baseURL(text); got != want || (err != nil) != (want == "") ||
			strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}
