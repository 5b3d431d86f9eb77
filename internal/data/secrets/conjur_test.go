package secrets

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/internal/testkit/conjurtest"
)

// conjurProfile keeps the tests from this machine's own Conjur files.
const conjurProfile = "@c.driver = conjur\n@c.conf_file = conjur.conf\n@c.identity_file = conjur.identity"

// conjurNode returns a host that has conjur.conf, and a server with a variable
// "db/password" that host/web01 may read.
func conjurNode(t *testing.T) (*host, *conjurtest.Server) {
	h, s := newHost(t), conjurtest.Start(t)
	s.Set("db/password", "hunter2", "host/web01")
	h.write("conjur.pem", string(s.Certificate))
	h.write("conjur.conf",
		fmt.Sprintf("---\nappliance_url: %s/\naccount: %s\ncert_file: conjur.pem\nplugins: []\n", s.URL,
			conjurtest.Account))
	return h, s
}

func (h *host) identity(s *conjurtest.Server, login string) {
	h.write("conjur.identity",
		fmt.Sprintf("machine %s/authn\r\n  login %s\r\n  password %s\r\n", s.URL, login, s.AddHost(login)))
}

func count(requests []string, part string) int {
	return len(slices.DeleteFunc(requests, func(r string) bool { return !strings.Contains(r, part) }))
}

func TestConjurRequestLines(t *testing.T) {
	h, s := conjurNode(t)
	h.identity(s, "host/apps/web+1@eu")
	s.Set("prod/a b+c@d&e", "\x00\xff\n", "host/apps/web+1@eu")
	r := h.resolver(conjurProfile)
	h.gives(r, "c/prod/a b+c@d&e", "\x00\xff\n")
	h.gives(r, "c/prod/a b+c@d&e", "\x00\xff\n")
	fetch := "GET /api/secrets/example%20org/variable/prod%2Fa%20b%2Bc%40d%26e"
	want := []string{"POST /api/authn/example%20org/host%2Fapps%2Fweb%2B1%40eu/authenticate", fetch, fetch}
	if diff := cmp.Diff(want, s.Requests()); diff != "" {
		t.Error(diff)
	}
}

func TestConjurSourcesOfIdentity(t *testing.T) {
	for name, arrange := range map[string]func(*host, *conjurtest.Server) string{
		"profile": func(h *host, s *conjurtest.Server) string {
			h.write("conjur.conf", "appliance_url: https://127.0.0.1:1\nversion: 4")
			h.write("key", "\ufeff"+s.AddHost("host/web01")+"\r\n")
			return "@c.url = " + s.URL +
				"\n@c.account = example org\n@c.ca_file = conjur.pem\n@c.login = host/web01\n@c.api_key_file = key"
		},
		"another profile": func(h *host, s *conjurtest.Server) string {
			h.env["KEY"] = s.AddHost("host/web01")
			return "@e.driver = env\n@e.allow = KEY\n@c.login = host/web01\n@c.api_key = sdb://e/KEY"
		},
		"environment": func(h *host, s *conjurtest.Server) string {
			h.write("conjur.conf", "appliance_url: https://127.0.0.1:1\naccount: other")
			h.env = map[string]string{
				"CONJUR_APPLIANCE_URL":   s.URL,
				"CONJUR_ACCOUNT":         conjurtest.Account,
				"CONJUR_SSL_CERTIFICATE": string(s.Certificate),
				"CONJUR_AUTHN_LOGIN":     "host/web01", "CONJUR_AUTHN_API_KEY": s.AddHost("host/web01"),
			}
			return ""
		},
		"token file": func(h *host, s *conjurtest.Server) string {
			h.env["CONJUR_AUTHN_TOKEN_FILE"] = h.write("token", s.AccessToken("host/web01"))
			return ""
		},
		"inline certificate and a netrc of many": func(h *host, s *conjurtest.Server) string {
			h.write("conjur.conf",
				fmt.Sprintf("appliance_url: %s\naccount: example org\nversion: 5\nssl_certificate: %q", s.URL,
					s.Certificate))
			h.write("conjur.identity", fmt.Sprintf("# machine 127.0.0.1 login x password y\nmachine %s2 "+
				"login x password y\n"+
				"machine 127.0.0.1 login host/web01 password %s\ndefault login x password y", s.URL,
				s.AddHost("host/web01")))
			return ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, s := conjurNode(t)
			r := h.resolver(conjurProfile, arrange(h, s))
			h.gives(r, "c/db/password", "hunter2")
			if said, err := r.Check(t.Context(), "c"); err != nil ||
				!strings.HasPrefix(said, "logged in to "+s.URL+" as ") {
				t.Errorf("Check: %q, %v", said, err)
			}
		})
	}
}

func TestConjurReportsAllMissingSettings(t *testing.T) {
	h := newHost(t)
	conf := h.write("conjur.conf", "cert_file: absent.pem")
	h.fails(h.resolver(conjurProfile), "c/k",
		"no URL in plugin.sdb.c.url or $CONJUR_APPLIANCE_URL or "+conf, "no account in", "absent.pem",
		"no login in plugin.sdb.c.login or $CONJUR_AUTHN_LOGIN", "no API key in", "conjur.identity")
	h.write("conjur.conf", "machine x login y password hunter2")
	h.fails(h.resolver(conjurProfile), "c/k", "is not a YAML map")
	h.write("conjur.conf", "appliance_url: conjur.example.com\nversion: 4")
	h.fails(h.resolver(conjurProfile), "c/k", "begins with https://", "version 4")
}

func TestConjurKeepsAnotherServersKeyToItself(t *testing.T) {
	h, s := conjurNode(t)
	h.env = map[string]string{
		"CONJUR_APPLIANCE_URL": "https://127.0.0.1:1",
		"CONJUR_AUTHN_LOGIN":   "host/web01",
		"CONJUR_AUTHN_API_KEY": "hunter2",
	}
	h.fails(h.resolver(conjurProfile, "@c.url = "+s.URL), "c/db/password", "no API key")
	if sent := s.Requests(); len(sent) > 0 {
		t.Errorf("sent %q", sent)
	}
}

func TestConjurRefusals(t *testing.T) {
	h, s := conjurNode(t)
	h.identity(s, "host/db01")
	r := h.resolver(conjurProfile)
	h.fails(r, "c/db/password",
		"fetch the secret: GET "+s.URL+"/secrets/example%20org/variable/db%2Fpassword as host/db01: 403", "execute")
	h.fails(r, "c/absent", "404 Not Found: CONJ00076E")
	s.AddHost("host/db01")
	h.fails(h.resolver(conjurProfile), "c/absent", "authenticate: POST "+s.URL+"/authn/", "as host/db01: 401")
	if sent := s.Requests(); len(sent) != 4 {
		t.Errorf("a refusal was tried again: %q", sent)
	}

	h.write("conjur.conf", "account: example org\nappliance_url: "+s.URL)
	h.fails(h.resolver(conjurProfile), "c/db/password", "failed to verify certificate")
	if sent := s.Requests(); len(sent) > 0 {
		t.Errorf("sent to a server that is not trusted: %q", sent)
	}
}

func TestConjurRecovers(t *testing.T) {
	h, s := conjurNode(t)
	h.identity(s, "host/web01")
	r := h.resolver(conjurProfile)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { h.gives(r, "c/db/password", "hunter2") })
	}
	all.Wait()
	s.ExpireTokens()
	h.gives(r, "c/db/password", "hunter2")
	if logins := count(s.Requests(), "/authenticate"); logins != 2 {
		t.Errorf("%d logins, want one at first and one after the expiry", logins)
	}

	s.Fail(http.StatusServiceUnavailable, http.StatusTooManyRequests)
	h.gives(r, "c/db/password", "hunter2")
	s.Fail(502, 502, 502, 502)
	h.fails(r, "c/db/password", "502 Bad Gateway (tried 3 times)")
	if sent := s.Requests(); len(sent) != 6 {
		t.Errorf("%d requests, want 6", len(sent))
	}
}

func TestConjurEnrolsOnce(t *testing.T) {
	h, s := conjurNode(t)
	settings := conjurProfile + "\n@c.host_factory_token_file = factory"
	h.write("factory", "hunter2")
	h.fails(h.resolver(settings), "c/db/password", "enrol: POST "+s.URL+"/host_factories/hosts as host/web01: 401",
		"expired")
	s.Requests()

	token := h.write("factory", conjurtest.FactoryToken+"\n")
	var all sync.WaitGroup
	for _, r := range []*Resolver{h.resolver(settings), h.resolver(settings), h.resolver(settings)} {
		all.Go(func() { h.gives(r, "c/db/password", "hunter2") })
	}
	all.Wait()
	if err := os.Remove(token); err != nil {
		t.Fatal(err)
	}
	h.gives(h.resolver(settings), "c/db/password", "hunter2")
	if n := count(s.Requests(), "/host_factories/"); n != 1 {
		t.Errorf("enrolled %d times", n)
	}

	stored, _ := filepath.Glob(filepath.Join(h.dir, "state", "secrets", "*.json"))
	if len(stored) != 1 {
		t.Fatalf("stored %q", stored)
	}
	if info, err := os.Stat(stored[0]); err != nil || os.PathSeparator == '/' && info.Mode() != 0o600 {
		t.Errorf("stored as %v, %v", info, err)
	}
	s.AddHost("host/web01")
	h.fails(h.resolver(settings), "c/db/password", "remove "+stored[0]+" to enrol again")
	name := filepath.Join("state", "secrets", filepath.Base(stored[0]))
	h.write(name, `{"version":2}`)
	h.fails(h.resolver(settings), "c/db/password", "format 2, from a newer release")
	h.write(name, `{"api_key":hunter2`)
	h.fails(h.resolver(settings), "c/db/password", "damaged")
}

func TestConjurDoesNotEnrolWhereItCannotKeepTheKey(t *testing.T) {
	h, s := conjurNode(t)
	h.write("state/secrets", "a file in the directory's place")
	h.fails(h.resolver(conjurProfile, "@c.host_factory_token = "+conjurtest.FactoryToken), "c/db/password", "secrets")
	if sent := s.Requests(); len(sent) > 0 {
		t.Errorf("sent %q", sent)
	}
}

func TestTokenLifetime(t *testing.T) {
	for claims, want := range map[string]time.Duration{
		`{"iat":100,"exp":160}`: time.Minute, `{"iat":100}`: 5 * time.Minute, `?`: 5 * time.Minute,
	} {
		if got := tokenLifetime(base64.URLEncoding.EncodeToString([]byte(claims))); got != want {
			t.Errorf("%s: got %v, want %v", claims, got, want)
		}
	}
}

func TestSessionRenewsBeforeTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, logins := newSession(), 0
		login := func(context.Context) (token, error) {
			logins++
			return token{fmt.Sprint(logins), 100 * time.Second}, nil
		}
		for _, step := range []struct {
			wait                 time.Duration
			owner, refused, want string
		}{
			{0, "a", "", "1"}, {84 * time.Second, "a", "", "1"}, {2 * time.Second, "a", "", "2"},
			{0, "a", "1", "2"}, {0, "a", "2", "3"}, {0, "b", "", "4"},
		} {
			time.Sleep(step.wait)
			if got, _, err := s.token(t.Context(), step.owner, step.refused, login); err != nil || got != step.want {
				t.Errorf("%+v: got %s, %v", step, got, err)
			}
		}

		s.lock <- struct{}{}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, _, err := s.token(ctx, "a", "", login); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("while another login hangs: %v", err)
		}
	})
}
