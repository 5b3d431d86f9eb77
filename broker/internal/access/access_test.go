package access_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/crypto/bcrypt"

	"example.org/muster/broker/internal/access"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/internal/wire/protocol"
)

type fixture struct {
	nodes, callers pkitest.Holder
	cfg            *config.Config
	controller     *access.Controller
	log            bytes.Buffer
}

func newFixture(t *testing.T, logins string, more map[string]string) (*fixture, error) {
	f := &fixture{nodes: pkitest.CA(t, pki.Node), callers: pkitest.CA(t, pki.Caller)}
	own, dir := f.nodes.Issue(t, pki.Broker, "broker", pki.NewKey()), t.TempDir()
	settings := map[string]string{
		"statedir":         dir,
		"broker.tls.cert":  own.CertFile,
		"broker.tls.key":   own.KeyFile,
		"broker.admins":    "cert=alice, everyone",
		"broker.node_ca":   f.nodes.CertFile,
		"broker.caller_ca": f.callers.CertFile,
		"broker.logins":    pkitest.Write(t, filepath.Join(dir, "logins"), logins),
	}
	maps.Copy(settings, more)
	f.cfg = pkitest.Must(config.Of(config.Broker, dir, settings))
	var err error
	f.controller, err = access.New(f.cfg, zerolog.New(&f.log))
	return f, err
}

func login(kind protocol.Kind, name string) access.Login {
	return access.Login{
		TLS: &tls.ConnectionState{}, Remote: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)},
		Claim: protocol.Claim{Peer: protocol.Peer{Kind: kind, Name: name}, Instance: protocol.NewID()},
	}
}

func withCert(l access.Login, h pkitest.Holder) access.Login {
	l.TLS.PeerCertificates = []*x509.Certificate{h.Cert}
	return l
}

func withPassword(l access.Login, user, password string) access.Login {
	l.User, l.Password = user, password
	return l
}

const node, caller = protocol.KindNode, protocol.KindCaller

func TestAdmit(t *testing.T) {
	hash := string(pkitest.Must(bcrypt.GenerateFromPassword([]byte("pw-bob"), bcrypt.MinCost)))
	f := pkitest.Must(
		newFixture(t, "\ufeff# logins\r\n\r\nNode\tdb01  pw-db\r\ncaller bob "+hash+"\r\nshared everyone pw-all",
			map[string]string{"broker.shared_certs": "servers"}),
	)
	web, servers := f.nodes.Issue(t, pki.Node, "web01", pki.NewKey()), f.nodes.Issue(t, pki.Node, "servers",
		pki.NewKey())
	alice := f.callers.Issue(t, pki.Caller, "alice", pki.NewKey())
	for name, c := range map[string]struct {
		login access.Login
		want  string
	}{
		"node":                     {withCert(login(node, "web01"), web), ""},
		"caller":                   {withCert(login(caller, "alice"), alice), ""},
		"node as another":          {withCert(login(node, "db01"), web), "cannot connect as db01"},
		"node as caller":           {withCert(login(caller, "web01"), web), "not valid for a caller"},
		"caller as node":           {withCert(login(node, "alice"), alice), "not valid for a node"},
		"foreign CA":               {withCert(login(node, "web01"), pkitest.CA(t, pki.Node).Issue(t, pki.Node, "web01", pki.NewKey())), "unknown authority"},
		"nothing":                  {login(node, "web01"), "no credential"},
		"no claim":                 {withCert(login("", ""), web), "not a Muster connection"},
		"joiner with certificate":  {withCert(login(protocol.KindJoiner, "x"), web), "enrols no nodes"},
		"password":                 {withPassword(login(node, "db01"), "db01", "pw-db"), ""},
		"hashed password":          {withPassword(login(caller, "bob"), "bob", "pw-bob"), ""},
		"the hash as password":     {withPassword(login(caller, "bob"), "bob", hash), "wrong password"},
		"wrong password":           {withPassword(login(node, "db01"), "db01", "pw-bob"), "wrong password"},
		"password as another":      {withPassword(login(node, "web01"), "db01", "pw-db"), "cannot connect as web01"},
		"node's password to call":  {withPassword(login(caller, "db01"), "db01", "pw-db"), "not a login for a caller"},
		"shared login":             {withPassword(login(node, "any"), "everyone", "pw-all"), ""},
		"shared login as admin":    {withPassword(login(caller, "alice"), "everyone", "pw-all"), "cannot connect as the administrator"},
		"shared certificate":       {withCert(login(node, "any"), servers), ""},
		"shared certificate calls": {withCert(login(caller, "any"), servers), "not valid for a caller"},
	} {
		t.Run(name, func(t *testing.T) {
			grant, err := f.controller.Admit(c.login)
			securitytest.Want(t, err, c.want)
			if err != nil && strings.Contains(err.Error(), "pw-") {
				t.Errorf("the error holds a password: %v", err)
			}
			if admin := slices.Contains(grant.Subscribe, protocol.AllJobEvents); admin != (name == "caller") {
				t.Errorf("administrator: %v", admin)
			}
		})
	}
	if f.controller.IsAdmin("everyone") ||
		strings.Count(f.log.String(), "confinement and administrator rights are off") != 2 {
		t.Errorf("each shared login must be warned of, and be no administrator; log: %s", &f.log)
	}
}

func TestBadLoginsFile(t *testing.T) {
	for text, want := range map[string]string{
		"\nweb01 hunter2":                        "logins:2: expected three words",
		"hunter2 node web01":                     "logins:1: the first word",
		"node web01 hunter2\nnode web01 hunter2": "logins:2: an earlier line",
		"shared mcollective marionette":          "well known",
		"node web01 $2y$hunter2":                 "bcrypt",
	} {
		_, err := newFixture(t, text, nil)
		securitytest.Want(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error holds a password: %v", err)
		}
	}
}

func TestWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := pkitest.Must(newFixture(t, "node db01 one\nnode db02 two", nil))
		web := f.nodes.Issue(t, pki.Node, "web01", pki.NewKey())
		logins := []access.Login{
			withCert(login(node, "web01"), web),
			withPassword(login(node, "db01"), "db01", "one"),
			withPassword(login(node, "db02"), "db02", "two"),
		}
		var grants []access.Grant
		for _, l := range logins {
			grants = append(grants, pkitest.Must(f.controller.Admit(l)))
		}
		if !grants[0].Until.Equal(web.Cert.NotAfter) {
			t.Errorf("admitted until %v, past the certificate", grants[0].Until)
		}
		expect := func(withdrawn, refused []string) {
			t.Helper()
			time.Sleep(textfile.WatchInterval)
			for i, l := range logins {
				securitytest.Want(t, f.controller.Withdrawn(grants[i]), withdrawn[i])
				_, err := f.controller.Admit(l)
				securitytest.Want(t, err, refused[i])
			}
		}
		pkitest.Write(t, config.BrokerLogins.Get(f.cfg), "node db01")
		expect([]string{"", "", ""}, []string{"", "logins:1", "logins:1"})
		pkitest.Write(t, config.BrokerLogins.Get(f.cfg), "node db01 new\nnode db02 two")
		pkitest.Write(t, access.RevokedFile(f.cfg), pkitest.Must(f.nodes.Revoke(pki.Revocations{}, "web01")).Encode())
		expect([]string{"revoked", "removed or changed", ""}, []string{"revoked", "wrong password", ""})
	})
}

func TestReplacingACAWithdrawsItsConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := pkitest.Must(newFixture(t, "", nil))
		alice := pkitest.Must(f.controller.Admit(withCert(login(caller, "alice"), f.callers.Issue(t, pki.Caller, "alice", pki.NewKey()))))
		web := pkitest.Must(f.controller.Admit(withCert(login(node, "web01"), f.nodes.Issue(t, pki.Node, "web01", pki.NewKey()))))
		next := pkitest.CA(t, pki.Caller)
		for _, step := range []struct{ file, want string }{
			{string(pki.EncodeCertificates(next.Cert, f.callers.Cert)), ""},
			{"half written", ""},
			{string(pki.EncodeCertificates(next.Cert)), "no longer trusted"},
		} {
			pkitest.Write(t, f.callers.CertFile, step.file)
			time.Sleep(textfile.WatchInterval)
			securitytest.Want(t, f.controller.Withdrawn(alice), step.want)
			securitytest.Want(t, f.controller.Withdrawn(web), "")
		}
	})
}

func TestGuessingTokensIsThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := pkitest.Must(newFixture(t, "", nil))
		lookups := 0
		f.controller.AllowJoining(func(secret string) error {
			lookups++
			if secret != "right" {
				return errors.New("unknown token")
			}
			return nil
		})
		join := func(secret string, host byte) error {
			l := withPassword(login(protocol.KindJoiner, "x"), "join", secret)
			l.Remote = &net.TCPAddr{IP: net.IPv4(192, 0, 2, host)}
			_, err := f.controller.Admit(l)
			return err
		}
		for range 100 {
			securitytest.Want(t, join("right", 1), "")
		}
		lookups = 0
		for range 100 {
			_ = join("wrong", 1)
		}
		if lookups != 20 {
			t.Errorf("100 guesses were looked up %d times, want 20", lookups)
		}
		securitytest.Want(t, join("right", 1), "too many failed attempts")
		securitytest.Want(t, join("right", 2), "")
		time.Sleep(time.Second)
		securitytest.Want(t, join("right", 1), "")
	})
}
