//go:build puppet

package puppet_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"example.org/muster/internal/testkit/pkitest"
)

// A server stands in for Puppet Server, which needs a JVM. It speaks the part of the HTTP API
// that an agent with a certificate uses, and serves a catalog that the test gives it.
type server struct {
	http *http.Server

	mu sync.Mutex
	// resources are the catalog's, as JSON. Without any, the code does not compile.
	resources []string
	// catalogs counts the requests for a catalog.
	catalogs int
}

func newKey() *ecdsa.PrivateKey { return pkitest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// startServer starts a server, named "puppet", on a port of the site's loopback.
func (s *site) startServer(port string, resources ...string) *server {
	srv := &server{resources: resources}
	mux := http.NewServeMux()
	answer := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, body) })
	}
	answer("/status/v1/simple/", "running")
	answer("/puppet/v3/node/", `{"name": "node", "environment": "production"}`)
	answer("/puppet/v3/report/", `["store"]`)
	answer("/puppet/v3/file_metadatas/", `[{"path": "/plugins", "relative_path": ".", "type": "directory",
		"links": "follow", "owner": 0, "group": 0, "mode": 493, "checksum": {"type": "none", "value": "{none}"}}]`)
	mux.HandleFunc("/puppet/v3/catalog/{node}", srv.catalog)
	srv.http = &http.Server{Handler: mux}
	identity := pkitest.SiteCert(s.t, &s.ca, "puppet", false, newKey())
	listener := s.Listen("127.0.0.1:" + port)
	go srv.http.ServeTLS(listener, identity.CertFile, identity.KeyFile) //nolint:errcheck // Close ends it.
	s.t.Cleanup(srv.stop)
	return srv
}

func (s *server) stop() { s.http.Close() }

func (s *server) serve(resources ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resources = resources
}

func (s *server) requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.catalogs
}

// catalog answers in the environment "production" whichever was asked for, as a server does
// whose classifier puts the node there.
func (s *server) catalog(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // The facts do not matter.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catalogs++
	if len(s.resources) == 0 {
		reply(w, http.StatusInternalServerError,
			`{"issue_kind": "RUNTIME_ERROR", "message": "Server Error: Syntax error at '}' (file: site.pp, line: 3)"}`)
		return
	}
	reply(w, http.StatusOK, fmt.Sprintf(
		`{"name": %q, "version": "v1", "environment": "production", "catalog_format": 1, "resources": [%s]}`,
		r.PathValue("node"), strings.Join(s.resources, ",")))
}

func reply(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Puppet-Version", "7.23.0")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

// resource returns a catalog's resource. The parameters are the members of a JSON object.
func resource(kind, title, parameters string) string {
	return fmt.Sprintf(`{"type": %q, "title": %q, "parameters": {%s}}`, kind, title, parameters)
}
