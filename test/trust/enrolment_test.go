package trust_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/internal/enrol"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
)

// snapshot returns each file's time and text.
func snapshot(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	if err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files[path] = pkitest.Must(d.Info()).ModTime().String() + string(pkitest.Must(os.ReadFile(path)))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

func TestInitAndJoinTwiceChangeNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	token := s.token()
	s.join(token, "web01", "web01").Expect(0, "Joined")
	s.broker.Stop()
	before := snapshot(t, s.dir)
	s.run("mcod", "init", "--dir", s.path("first"), "--operator", "mallory").Expect(0, "nothing changed")
	s.join(token, "web01", "web01").Expect(0, "nothing changed")
	s.join(token, "web01", "web02").Expect(1, "has joined as web01")
	if diff := cmp.Diff(before, snapshot(t, s.dir)); diff != "" {
		t.Error(diff)
	}

	keys := 0
	for path, text := range before {
		if strings.Contains(text, "PRIVATE KEY") {
			keys++
			if pkitest.Must(os.Stat(path)).Mode().Perm() != 0o600 {
				t.Errorf("others can read %s", path)
			}
		}
		if strings.Contains(text, pkitest.Must(enrol.ParseToken(token)).Secret) {
			t.Errorf("%s holds the token's secret", path)
		}
	}
	if keys != 5 {
		t.Errorf("found %d keys, want those of two CAs, the broker, the operator and the node", keys)
	}
}

func TestWhatATokenRefuses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	token := s.token("--uses", "2", "--identity", "web*", "--identity", "alice")
	s.join(token, "a", "db01").Expect(1, "only for web*, alice")
	s.join(token, "b", "web01").Expect(0, "Joined")
	s.join(token, "c", "web01").Expect(1, "already enrolled")
	s.join(s.token(), "d", "WEB01").Expect(1, "already enrolled")
	s.join(token, "e", "../web02").Expect(1, "not a valid name")
	s.join(token[:len(token)-5], "f", "web02").Expect(1, "cut short")
	expired := s.token("--ttl", "1ms")
	s.join(expired, "g", "web02").Expect(1, "expired")
	// Nor does it hand its policies to one who names an enrolled key.
	pkitest.Write(t, s.path("g/node/node.key.new"), pkitest.Must(os.ReadFile(s.path("b/node/node.key"))))
	s.join(expired, "g", "web01").Expect(1, "expired")

	// A node named like the administrator is still only a node.
	s.join(token, "h", "alice").Expect(0, "Joined")
	s.run("mco", "cert", "list", "--config", s.path("h/server.cfg")).Expect(1, "refused these credentials")
	s.join(token, "i", "web02").Expect(1, "used up")

	spare := s.mco("token", "create", "--json")
	var made struct{ ID, Token string }
	securitytest.Want(t, json.Unmarshal([]byte(spare.Expect(0).Stdout), &made), "")
	s.mco("token", "delete", made.ID).Expect(0)
	s.join(made.Token, "j", "web02").Expect(1, "the token is unknown")
}

func TestATokenTrustsOnlyItsOwnBroker(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	s.join(s.token("--broker", other.address), "a", "web01").Expect(1, "not from the CA that the token names")
	s.join(s.token(), "b", "web01").Expect(0, "Joined")
	s.join(other.token(), "b", "web01").Expect(1, "another fleet")

	// The broker's bootstrap data does not match this token's digest.
	token := pkitest.Must(enrol.ParseToken(s.token()))
	token.Bootstrap[0]++
	s.join(pkitest.Must(token.Encode()), "c", "web02").Expect(1, "other than those that the token was made with")
	if _, err := os.Stat(s.path("c/ca")); err == nil {
		t.Error("the CAs were installed all the same")
	}
}

func TestRacingJoinersGetOnlyTheUsesThatThereAre(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, c := range []struct {
		uses     string
		identity func(int) string
		want     int32
	}{{"3", func(i int) string { return fmt.Sprint("web", i) }, 3}, {"8", func(int) string { return "db" }, 1}} {
		token := s.token("--uses", c.uses)
		var joined atomic.Int32
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				if s.join(token, fmt.Sprint(c.uses, "-", i), c.identity(i)).Code == 0 {
					joined.Add(1)
				}
			})
		}
		wg.Wait()
		if joined.Load() != c.want {
			t.Errorf("%d joined, want %d", joined.Load(), c.want)
		}
	}
}

func TestJoinKeepsAHostsOwnFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	own := map[string]string{
		"web01/server.cfg":              "statedir = here\n",
		"web01/policies/default.policy": "policy default allow\n",
	}
	for name, text := range own {
		pkitest.Write(t, s.path(name), text)
	}
	s.join(s.token(), "web01", "web01").Expect(0, "Joined")
	for name, text := range own {
		if got := string(pkitest.Must(os.ReadFile(s.path(name)))); got != text {
			t.Errorf("%s became %q", name, got)
		}
	}
	// The host's settings left its default policy out of force, and it stays so.
	s.startNode("web01")
	s.mco("rpc", "rpcutil", "ping", "--json").Expect(2, `"denied"`)
}

func TestANodeRenewsItselfWithoutARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "broker.node_cert_lifetime = 20s")
	s.join(s.token(), "web01", "web01").Expect(0, "Joined")
	first := pkitest.Must(pki.ReadCertificates(s.path("web01/node/node.pem")))[0]
	s.startNode("web01").AwaitOutput("renewed this node's certificate")
	fleettest.Eventually(t, "the node answers after its first certificate has expired", func() bool {
		return time.Now().After(first.NotAfter.Add(time.Second)) && s.mco("rpc", "rpcutil", "ping").Code == 0
	})
}

func TestABrokerRefusesAKeyThatCouldMakeCallers(t *testing.T) {
	t.Parallel()
	l := newLab(t, "x509")
	l.Broker["broker.caller_ca"], l.Broker["plugin.x509.callers"] = l.Broker["broker.node_ca"], "alice"
	l.run("mcod", "broker", "--config", l.brokerConfig().File()).Expect(1, "must not be on a broker")
}

func TestAnOperatorIsWarnedAndRenewed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.mco("cert", "renew", "--lifetime", "29d").Expect(0, "Renewed")
	s.mco("token", "list").Expect(0, "mco cert renew")
	s.broker.Stop()
	s.mco("cert", "renew").Expect(0, "Renewed")
	s.startBroker()
	if r := s.mco("token", "list"); r.Code != 0 || strings.Contains(r.Stderr, "expires") {
		t.Errorf("exit %d: %s", r.Code, r.Stderr)
	}
}
