package secrets

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/retry"
)

const (
	attempts   = 3
	firstPause = 500 * time.Millisecond
	// maxReply leaves room for JSON's escapes and a secret's other fields.
	maxReply = 8 * MaxSize
)

// A server is the HTTP client that the Conjur and Vault drivers share.
type server struct {
	base   string // With no slash at the end.
	login  string // Who calls, for errors.
	tls    *tls.Config
	client *http.Client
	// explain extracts the server's error message from the body of a reply.
	explain func(body []byte) string
}

// newServer checks a URL and the PEM certificates to trust for it. With none,
// the system's are trusted.
func newServer(p *profile, address, roots setting) *server {
	s := &server{tls: &tls.Config{MinVersion: tls.VersionTLS12}}
	if address.value != "" {
		var err error
		s.base, err = baseURL(address.value)
		if err != nil {
			p.problem("%s %v", address.place, err)
		}
	}
	if roots.value != "" {
		s.tls.RootCAs = x509.NewCertPool()
		if !s.tls.RootCAs.AppendCertsFromPEM([]byte(roots.value)) {
			p.problem("%s gives no PEM certificate", roots.place)
		}
	}
	s.client = &http.Client{
		Timeout: p.keys.Timeout().Get(p.cfg),
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, DisableKeepAlives: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return s
}

// baseURL keeps a path prefix and drops final slashes. Its errors do not quote
// the URL, which may hold a password.
func baseURL(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return "", errors.New("must be a URL that begins with https://")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return "", errors.New("must be a URL without a user, a query or a fragment")
	case u.Scheme == "http" && !isLoopback(u):
		return "", errors.New("must begin with https://, since http:// is only for loopback addresses")
	}
	u.Host = strings.ToLower(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}

func isLoopback(u *url.URL) bool {
	addr, err := netip.ParseAddr(u.Hostname())
	return err == nil && addr.IsLoopback() || u.Hostname() == "localhost"
}

// isFor reports whether credentials that were configured together with address may be
// sent to s. They may, unless address names another server.
func (s *server) isFor(address setting) bool {
	base, _ := baseURL(address.value)
	return address.value == "" || base == s.base
}

// escape writes text as one segment of a path. url.PathEscape would leave
// @ + and &, which Conjur needs escaped.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// A call is one request to a server.
type call struct {
	name         string // What it is for, in errors.
	method, path string
	header       http.Header
	body         []byte
	// credentials are masked in errors, since a server may repeat them.
	credentials []string
	// hints say what a status usually means for this call.
	hints map[int]string
}

// A statusError is a reply whose HTTP status is not 2xx.
type statusError struct {
	status int
	body   []byte
	text   string
}

func (e *statusError) Error() string { return e.text }

// hasStatus reports whether err is a statusError with this status.
func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*statusError](err)
	return ok && r.status == status
}

// do makes a call and returns the body of the reply. It retries after a temporary
// failure. Its errors name the call, the URL and the login.
func (s *server) do(ctx context.Context, c call) ([]byte, error) {
	backoff := retry.NewBackoff(firstPause, 2*firstPause)
	for attempt := 1; ; attempt++ {
		body, err := s.once(ctx, c)
		if err == nil {
			return body, nil
		}
		if attempt < attempts && isTemporary(err) && backoff.Wait(ctx) {
			continue
		}
		if attempt > 1 {
			err = fmt.Errorf("%w (tried %d times)", err, attempt)
		}
		return nil, s.failed(c, err)
	}
}

func (s *server) failed(c call, err error) error {
	return fmt.Errorf("%s: %s %s as %s: %w", c.name, c.method, s.base+c.path, s.login, err)
}

func (s *server) once(ctx context.Context, c call) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, c.method, s.base+c.path, bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	req.Header = c.header
	resp, err := s.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The caller names the URL.
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; give the server's CA in the profile's ca_file", err)
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxReply:
		return nil, errTooLarge
	case resp.StatusCode/100 == 2:
		return body, nil
	}
	text := strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode)))
	if words := strings.Join(strings.Fields(s.explain(body)), " "); words != "" {
		var hidden [][]byte
		for _, credential := range c.credentials {
			hidden = append(hidden, []byte(credential))
		}
		text += fmt.Sprintf(": %.300s", printable.Line(mask.New(hidden...).String(words)))
	}
	if hint := c.hints[resp.StatusCode]; hint != "" {
		text += " (" + hint + ")"
	}
	return nil, &statusError{resp.StatusCode, body, text}
}

// isTemporary reports whether a failed call might succeed if it is retried.
func isTemporary(err error) bool {
	if r, ok := errors.AsType[*statusError](err); ok {
		return slices.Contains([]int{
			http.StatusPreconditionFailed, // A Vault replica is behind.
			http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway,
			http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		}, r.status)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // That is a TLS alert.
	}
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
