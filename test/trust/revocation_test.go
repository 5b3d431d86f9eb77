package trust_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/config"
	"example.org/muster/internal/enrol"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func TestARevokedCallerIsCutOffAndStaysOut(t *testing.T) {
	t.Parallel()
	l := newLab(t, "x509")
	broker, node := l.startBroker(), l.startNode("web01.lab")
	bob, bobsLogin := provider(l.userConfig("bob")), endpoint(l.userConfig("bob"))
	// An injector with alice's login publishes what bob signs, as a dishonest broker
	// would.
	expectOut := func(identity string) {
		t.Helper()
		c := l.injector(identity)
		c.expectRefusal("a revoked caller's request", request(t, bob, c.target, time.Now(), false), "revoked")
		c.expectRun(request(t, provider(l.userConfig("alice")), c.target, time.Now(), false))
		_, err := connect(t, bobsLogin, claim(protocol.KindCaller, "bob"))
		securitytest.Want(t, err, "Authorization Violation")
	}
	c := l.injector("web01.lab")
	c.expectRun(request(t, bob, c.target, time.Now(), false))
	live := pkitest.Must(connect(t, bobsLogin, claim(protocol.KindCaller, "bob")))

	l.mco("alice", "cert", "revoke", "bob").Expect(0, "Revoked the caller bob")
	fleettest.Eventually(t, "bob's connection is closed", live.IsClosed)
	node.AwaitOutput("a new revocation list is in force")
	expectOut("web01.lab")

	// A node that was down fetches the list before anyone can call it.
	l.startNode("db01.lab")
	expectOut("db01.lab")

	node.Stop()
	broker.Stop()
	broker = l.startBroker()
	l.startNode("web01.lab")
	expectOut("web01.lab")

	// A broker that has lost its store undoes no revocation, and gets the list back
	// from the nodes.
	broker.Stop()
	cfg := l.brokerConfig()
	if err := os.RemoveAll(config.StateDir.Get(cfg)); err != nil {
		t.Fatal(err)
	}
	l.startBroker()
	l.awaitNode("web01.lab")
	expectOut("web01.lab")
}

func TestAnOlderListTakesNothingAway(t *testing.T) {
	t.Parallel()
	l := newLab(t, "x509")
	ca := pkitest.Must(pki.LoadAuthority(l.Broker["broker.caller_ca"], l.Users["alice"]["plugin.x509.caller_ca_key"]))
	older := pkitest.Must(ca.Revoke(pki.Revocations{}, "carol"))
	newer := pkitest.Must(ca.Revoke(older, "bob"))
	forged := pkitest.Must(
		pkitest.SiteCert(t, nil, ca.Cert.Subject.CommonName, true, pki.NewKey()).Revoke(older, "alice"),
	)

	pkitest.Write(t, trust.RevokedFile(l.nodeConfig("web01.lab")), newer.Encode())
	pkitest.Write(t, filepath.Join(config.StateDir.Get(l.brokerConfig()), "broker-revoked.pem"), older.Encode())
	l.startBroker()
	l.startNode("web01.lab")
	c := l.injector("web01.lab")
	c.expectRefusal("bob's request", request(t, provider(l.userConfig("bob")), c.target, time.Now(), false), "revoked")

	// The broker has the newer list, and is offered older and forged ones.
	other := dial(t, l.nodeConfig("db01.lab"), claim(protocol.KindNode, "db01.lab"))
	for _, offer := range []pki.Revocations{older, forged} {
		got := pkitest.Must(
			bus.Ask(t.Context(), other, protocol.OpRevocations, protocol.Revocations{Lists: offer.Encode()}),
		)
		if string(got.Lists) != string(newer.Encode()) {
			t.Errorf("the broker hands out\n%s\nwant the newer list alone", got.Lists)
		}
	}
	l.mco("alice", "ping").Expect(0, "web01.lab")
}

func TestARevokedNodeComesBackOnlyWithANewTokenAndKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	token := s.token("--uses", "5")
	s.join(token, "web01", "web01").Expect(0, "Joined")
	if err := os.CopyFS(s.path("thief"), os.DirFS(s.path("web01"))); err != nil {
		t.Fatal(err)
	}
	node := s.startNode("web01")
	s.mco("cert", "revoke", "web1").Expect(1, "no certificate of web1 is known")
	s.mco("cert", "revoke", "--node", "Web01").Expect(0, `"web01" is not revoked by it`)
	s.mco("cert", "revoke", "WEB01").Expect(0, "Revoked the node web01")
	fleettest.Eventually(t, "the node is down",
		func() bool { return strings.Contains(s.mco("ping", "--json").Stdout, `"down"`) })

	s.broker.Stop()
	s.startBroker().AwaitOutput("has been revoked")
	s.mco("cert", "list").Expect(0, "revoked")
	s.join(token, "web01", "web01").Expect(1, "needs a new token")
	s.join(s.token(), "web01", "web01").Expect(0, "Joined")
	fleettest.Eventually(t, "the same daemon answers again", func() bool { return s.mco("ping").Code == 0 })
	node.Stop()
	_, err := connect(t, endpoint(load(config.Node, s.path("thief/server.cfg"))), claim(protocol.KindNode, "web01"))
	securitytest.Want(t, err, "Authorization Violation")
}

func TestANodesEarlierKeyStaysRevoked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	key := func() string { return string(pkitest.Must(os.ReadFile(s.path("one/node/node.key")))) }
	for _, dir := range []string{"one", "two"} {
		s.join(s.token(), dir, "web01").Expect(0, "Joined")
		s.mco("cert", "revoke", "web01").Expect(0, "Revoked")
	}
	revoked := key()
	// The second revocation is dated after the first, which may put it a moment ahead.
	fleettest.Eventually(t, "the first host joins again",
		func() bool { return strings.HasPrefix(s.join(s.token(), "one", "web01").Stdout, "Joined") })
	if key() == revoked {
		t.Error("the revoked key was certified again")
	}
}

func TestARevokedAdministratorsTokensAreVoid(t *testing.T) {
	t.Parallel()
	s := newSite(t, "broker.admins = alice, bob")
	addBob := func(dir string) (token string) {
		s.run("mco", "cert", "request", "bob", "--dir", s.path(dir)).Expect(0)
		s.mco("cert", "issue", "bob", s.path(dir+"/bob.csr"), "--out", s.path(dir)).Expect(0, "Issued")
		made := s.run("mco", "token", "create", "--uses", "5", "--config", s.path(dir+"/client.cfg"))
		return strings.TrimSpace(made.Expect(0, "muster1.").Stdout)
	}
	alices, bobs := s.token(), addBob("old")
	s.join(bobs, "a", "web01").Expect(0, "Joined")
	s.mco("cert", "revoke", "cert=bob").Expect(0, "Revoked")
	s.join(bobs, "b", "web02").Expect(1, "made by bob, who has since been revoked")
	if listed := s.mco("token", "list").Expect(0, "alice").Stdout; strings.Contains(listed, "bob") {
		t.Errorf("a void token is listed:\n%s", listed)
	}
	s.join(alices, "c", "web03").Expect(0, "Joined")

	// Tokens made with a new certificate work, and the old tokens stay void.
	s.join(addBob("new"), "d", "web04").Expect(0, "Joined")
	s.join(bobs, "e", "web05").Expect(1, "has since been revoked")
}

func TestARevokedOperatorNeedsANewKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	add := func(dir string) fleettest.Result {
		s.run("mco", "cert", "request", "bob", "--dir", s.path(dir)).Expect(0, "bob.csr")
		return s.mco("cert", "issue", "bob", s.path(dir+"/bob.csr"), "--out", s.path(dir))
	}
	list := func(dir string) fleettest.Result {
		return s.run("mco", "token", "list", "--config", s.path(dir+"/client.cfg"))
	}
	add("old").Expect(0, "Issued")
	s.mco("cert", "revoke", "cert=bob").Expect(0, "Revoked")
	add("old").Expect(1, "that key was revoked")
	add("new").Expect(0, "Issued")
	add("old").Expect(1, "that key was revoked")
	// The new key gets as far as asking.
	list("new").Expect(1, "bob is not one (broker.admins)")
	list("old").Expect(1, "refused these credentials")
}

func TestThreeBrokersShareTokensAndRevocations(t *testing.T) {
	t.Parallel()
	s := initSite(t)
	dirs, addresses, routes := []string{"first", "second", "third"}, []string{s.address}, []string{}
	for _, dir := range dirs[1:] {
		port := freePort(t)
		s.run("mcod", "init", "broker", "127.0.0.1", "--port", port, "--out", s.path(dir), "--config", s.path("first/broker.cfg")).
			Expect(0, "Wrote")
		addresses = append(addresses, "127.0.0.1:"+port)
	}
	for range dirs {
		routes = append(routes, "127.0.0.1:"+freePort(t))
	}
	var brokers []*fleettest.Process
	for i, dir := range dirs {
		pkitest.Write(
			t,
			s.path(dir+"/broker.cfg.d/cluster.cfg"),
			fmt.Sprintf("broker.cluster.members = %s\nbroker.cluster.port = %s\n",
				strings.Join(routes, ","), routes[i][len("127.0.0.1:"):]),
		)
		brokers = append(brokers, s.start("broker", "--config", s.path(dir+"/broker.cfg")))
	}
	for _, broker := range brokers {
		broker.AwaitOutput("the cluster's store is open")
	}

	token := s.token("--broker", addresses[1])
	s.join(token, "web01", "web01").Expect(0, "Joined")
	elsewhere := pkitest.Must(enrol.ParseToken(token))
	elsewhere.Brokers = addresses[2:]
	s.join(pkitest.Must(elsewhere.Encode()), "web02", "web02").Expect(1, "used up")

	login := endpoint(load(config.Node, s.path("web01/server.cfg")))
	var live []*nats.Conn
	for _, login.Address = range addresses {
		live = append(live, pkitest.Must(connect(t, login, claim(protocol.KindNode, "web01"))))
	}
	s.mco("cert", "revoke", "web01").Expect(0, "Revoked")
	for _, nc := range live {
		fleettest.Eventually(t, "every broker closes the node's connection", nc.IsClosed)
	}

	// The third broker comes back alone, with no store to ask.
	for _, broker := range brokers {
		broker.Stop()
	}
	alone := s.start("broker", "--config", s.path("third/broker.cfg"))
	alone.AwaitOutput("the broker is listening")
	_, err := connect(t, login, claim(protocol.KindNode, "web01"))
	securitytest.Want(t, err, "Authorization Violation")
	alone.AwaitOutput("has been revoked")
}
