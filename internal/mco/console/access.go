package console

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// access holds the tokens that have not been used, and the secret for which a browser exchanges one.
// The browser keeps the secret in its storage for this origin. A cookie would also be sent to every
// other port of the host.
type access struct {
	secret string

	mu     sync.Mutex
	tokens map[[sha256.Size]byte]func()
}

func newAccess() *access {
	return &access{secret: rand.Text(), tokens: map[[sha256.Size]byte]func(){}}
}

// Listen listens on a loopback address, and refuses any other.
func Listen(host string, port int) (net.Listener, error) {
	host = strings.Trim(host, "[]")
	if !isLoopback(host) {
		return nil, fmt.Errorf("%q is not a loopback address; to reach the console from elsewhere, use ssh -L", host)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	return net.Listen("tcp", net.JoinHostPort(host, fmt.Sprint(port)))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// NewAddress returns an address that signs one browser in, and calls used when it has. The token is
// in the fragment, which browsers send to nobody.
func (s *Server) NewAddress(listener net.Addr, used func()) string {
	token := rand.Text()
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	s.access.tokens[sha256.Sum256([]byte(token))] = used
	return "http://" + listener.String() + "/#token=" + token
}

func (a *access) signIn(w http.ResponseWriter, r *http.Request) {
	token, _ := io.ReadAll(io.LimitReader(r.Body, 256)) // A part of a token matches none.
	hash := sha256.Sum256(token)
	a.mu.Lock()
	used, found := a.tokens[hash]
	delete(a.tokens, hash)
	a.mu.Unlock()
	if !found {
		http.Error(w, "This address has been used. mco ui prints a new one after each use.", http.StatusUnauthorized)
		return
	}
	used()
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprint(w, a.secret)
}

// ServeHTTP checks a request's host name, origin and secret. Without a secret, only the shell and
// its static files can be read.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	credential := r.Header.Get("Authorization")
	public := credential == "" && (r.Method == http.MethodGet || r.Method == http.MethodHead)
	switch {
	case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		http.Error(w, "The console answers only at localhost or a loopback address.", http.StatusMisdirectedRequest)
	case isCrossOrigin(r) && (!public || r.Header.Get("Sec-Fetch-Dest") != "document"):
		http.Error(w, "The console refuses requests from other origins.", http.StatusForbidden)
	case public:
		s.serveStatic(w, r)
	case r.Method == http.MethodPost && r.URL.Path == "/session":
		s.access.signIn(w, r)
	case subtle.ConstantTimeCompare([]byte(credential), []byte("Bearer "+s.access.secret)) != 1:
		http.Error(w, "Open the address that mco ui printed.", http.StatusUnauthorized)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

// isCrossOrigin reports whether a browser says that another origin made the request. Another port of
// the same host is another origin.
func isCrossOrigin(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	origin := r.Header.Get("Origin")
	if site == "same-origin" && origin == "null" { // A browser may hide the origin, as it does the referrer.
		return false
	}
	return site != "" && site != "same-origin" && site != "none" || origin != "" && origin != "http://"+r.Host
}
