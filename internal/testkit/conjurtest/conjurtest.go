// Package conjurtest is a stand-in for a Conjur server, over TLS on loopback.
//
// It follows version 5.3.2 of Conjur's OpenAPI description for the operations
// getAccessToken, getSecret, createHost and whoAmI. It is not Conjur: it shows
// that a client keeps to that description, not that a real server does.
package conjurtest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The stand-in's one account, and its one host factory token.
const (
	Account      = "example org"
	FactoryToken = "factory-token-2c0vfj61pmah3efb"
)

// A Server is a running stand-in. Its methods may be called concurrently.
type Server struct {
	// URL has the path prefix /api, as hosted Conjur's does.
	URL string
	// Certificate is the PEM that clients must trust.
	Certificate []byte

	mu        sync.Mutex
	keys      map[string]string // API keys by login.
	tokens    map[string]string // Logins by encoded access token.
	variables map[string]variable
	faults    []int
	requests  []string
}

type variable struct {
	value   string
	readers []string
}

// Start runs a stand-in until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{keys: map[string]string{}, tokens: map[string]string{}, variables: map[string]variable{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/authn/{account}/{login}/authenticate", s.authenticate)
	mux.HandleFunc("GET /api/secrets/{account}/variable/{id}", s.secret)
	mux.HandleFunc("POST /api/host_factories/hosts", s.createHost)
	mux.HandleFunc("GET /api/whoami", s.whoami)
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, r.Method+" "+r.RequestURI)
		if len(s.faults) > 0 {
			w.WriteHeader(s.faults[0])
			s.faults = s.faults[1:]
			return
		}
		mux.ServeHTTP(w, r)
	}))
	web.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests fail handshakes on purpose.
	web.StartTLS()
	t.Cleanup(web.Close)
	s.URL = web.URL + "/api"
	s.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})
	return s
}

// AddHost makes a login, such as "host/web01", and returns its API key.
func (s *Server) AddHost(login string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys[login] = rand.Text()
	return s.keys[login]
}

// APIKey returns a login's current key, or "".
func (s *Server) APIKey(login string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[login]
}

// Set stores a variable that the given logins may read.
func (s *Server) Set(id, value string, readers ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.variables[id] = variable{value, readers}
}

// ExpireTokens ends every access token issued so far.
func (s *Server) ExpireTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.tokens)
}

// Fail answers the next requests with these statuses.
func (s *Server) Fail(statuses ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = statuses
}

// Requests returns the request lines received since it was last called.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// AccessToken returns a new token for login, as the server's JSON.
func (s *Server) AccessToken(login string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issue(login)
}

func (s *Server) issue(login string) string {
	now := time.Now().Unix()
	payload := base64.URLEncoding.EncodeToString(fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, login, now, now+480))
	token := fmt.Sprintf(`{"protected":"e30=","payload":%q,"signature":%q}`, payload, rand.Text())
	s.tokens[base64.StdEncoding.EncodeToString([]byte(token))] = login
	return token
}

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request) {
	key, err := io.ReadAll(r.Body)
	login := r.PathValue("login")
	if want, ok := s.keys[login]; err != nil || !ok || string(key) != want || r.PathValue("account") != Account {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	fmt.Fprint(w, s.issue(login))
}

func presented(r *http.Request) string {
	token, opened := strings.CutPrefix(r.Header.Get("Authorization"), `Token token="`)
	token, closed := strings.CutSuffix(token, `"`)
	if !opened || !closed {
		return ""
	}
	return token
}

func (s *Server) whoami(w http.ResponseWriter, r *http.Request) {
	if login, ok := s.tokens[presented(r)]; ok {
		fmt.Fprintf(w, `{"account":%q,"username":%q}`, Account, login)
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func (s *Server) secret(w http.ResponseWriter, r *http.Request) {
	login, known := s.tokens[presented(r)]
	switch v, exists := s.variables[r.PathValue("id")]; {
	case !known:
		w.WriteHeader(http.StatusUnauthorized)
	case !exists || r.PathValue("account") != Account:
		w.WriteHeader(http.StatusNotFound)
		message, _ := json.Marshal("CONJ00076E Variable " + r.PathValue("id") +
			" is empty or not found.") // A string always encodes.
		fmt.Fprintf(w, `{"error":{"code":"not_found","message":%s}}`, message)
	case !slices.Contains(v.readers, login):
		w.WriteHeader(http.StatusForbidden)
	default:
		fmt.Fprint(w, v.value)
	}
}

// createHost rotates the key of a host that exists, as Conjur does.
func (s *Server) createHost(w http.ResponseWriter, r *http.Request) {
	switch id := r.PostFormValue("id"); {
	case presented(r) != FactoryToken:
		w.WriteHeader(http.StatusUnauthorized)
	case id == "":
		w.WriteHeader(http.StatusUnprocessableEntity)
	default:
		s.keys["host/"+id] = rand.Text()
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"created_at":%q,"id":%q,"owner":%q,"permissions":[],"annotations":[],"api_key":%q}`,
			time.Now().Format(time.RFC3339), Account+":host:"+id, Account+":host_factory:nodes", s.keys["host/"+id])
	}
}
