package trust_test

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/config"
	"example.org/muster/internal/mcod/lab/labtrust"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func load(role config.Role, file string) *config.Config {
	return pkitest.Must(config.Load(config.Options{Role: role, File: file, Getenv: func(string) string { return "" }}))
}

// A site is a fleet that mcod init has set up in first/, with alice as its operator.
type site struct {
	*host
	address string
	broker  *fleettest.Process
}

func initSite(t *testing.T) *site {
	port := freePort(t)
	s := &site{host: newHost(t), address: "127.0.0.1:" + port}
	s.run("mcod", "init", "--dir", s.path("first"), "--host", "127.0.0.1", "--port", port, "--operator", "alice").
		Expect(0, "Made")
	return s
}

func newSite(t *testing.T, brokerSettings ...string) *site {
	s := initSite(t)
	pkitest.Write(t, s.path("first/broker.cfg.d/test.cfg"), strings.Join(brokerSettings, "\n"))
	s.startBroker()
	return s
}

func (s *site) startBroker() *fleettest.Process {
	s.broker = s.start("broker", "--config", s.path("first/broker.cfg"))
	s.broker.AwaitOutput("the broker is listening")
	return s.broker
}

func (s *site) mco(args ...string) fleettest.Result {
	return s.run("mco", append(args, "--config", s.path("first/client.cfg"))...)
}

func (s *site) token(flags ...string) string {
	s.t.Helper()
	r := s.mco(append([]string{"token", "create"}, flags...)...)
	r.Expect(0, "muster1.")
	return strings.TrimSpace(r.Stdout)
}

func (s *site) join(token, dir, identity string) fleettest.Result {
	return s.run("mcod", "join", token, "--dir", s.path(dir), "--identity", identity)
}

// startNode starts the node that joined into a directory of its own name.
func (s *site) startNode(identity string) *fleettest.Process {
	node := s.start("--config", s.path(identity+"/server.cfg"))
	fleettest.Eventually(s.t, identity+" is connected", func() bool { return s.mco("find", "-I", identity).Code == 0 })
	return node
}

// A lab has the credentials of alice, who is its administrator, bob, web01.lab
// and db01.lab. Their settings may be changed until their parts start.
type lab struct {
	*host
	*labtrust.Fleet
	port string
}

func newLab(t *testing.T, scheme string) *lab {
	l := &lab{host: newHost(t), port: freePort(t)}
	l.Fleet = pkitest.Must(labtrust.Make(labtrust.Options{
		Dir: l.path(
			"keys",
		),
		Security: strings.Replace(scheme, "ssl", "psk", 1),
		Users:    []string{"alice", "bob"},
		Nodes:    []string{"web01.lab", "db01.lab"},
	}))
	if scheme == "ssl" {
		servers := pkitest.SiteCert(t, nil, "servers", false, pki.NewKey())
		for _, s := range l.Nodes {
			maps.Copy(
				s,
				labtrust.Settings{
					"securityprovider":           "ssl",
					"plugin.ssl_server_private":  servers.KeyFile,
					"plugin.ssl_client_cert_dir": l.path("keys/callers"),
				},
			)
		}
		for name, s := range l.Users {
			base := l.path("keys/callers/" + name)
			maps.Copy(s, labtrust.Settings{
				"securityprovider":          "ssl",
				"plugin.ssl_server_public":  servers.CertFile,
				"plugin.ssl_client_public":  base + ".pem",
				"plugin.ssl_client_private": base + ".key",
			})
			l.Callers[name] = "cert=" + name
		}
	}
	return l
}

// usePasswords replaces the client certificates by the logins in a file.
func (l *lab) usePasswords(file string, login func(name string) (user, password string)) {
	for _, key := range []string{"broker.node_ca", "broker.node_ca_key", "broker.caller_ca"} {
		delete(l.Broker, key)
	}
	l.Broker["broker.logins"] = pkitest.Write(l.t, l.path("logins"), file)
	for _, group := range []map[string]labtrust.Settings{l.Nodes, l.Users} {
		for name, s := range group {
			const pool = "plugin.nats.pool.1."
			delete(s, pool+"ssl.cert")
			delete(s, pool+"ssl.key")
			s[pool+"user"], s[pool+"password"] = login(name)
		}
	}
}

func (l *lab) write(file string, settings labtrust.Settings, more ...string) string {
	lines := slices.Concat(
		[]string{"statedir = state", "plugin.nats.pool.1.host = localhost", "plugin.nats.pool.1.port = " + l.port},
		more, settings.Lines(),
	)
	return pkitest.Write(l.t, l.path(file), strings.Join(lines, "\n"))
}

func (l *lab) brokerConfig() *config.Config {
	return load(config.Broker, l.write("broker/broker.cfg", l.Broker, "broker.port = "+l.port))
}

func (l *lab) userConfig(name string) *config.Config {
	return load(config.Client, l.write(name+"/client.cfg", l.Users[name]))
}

func (l *lab) nodeConfig(identity string) *config.Config {
	pkitest.Write(l.t, l.path(filepath.Join(identity, "policies/rpcutil.policy")), "policy default allow\n")
	return load(config.Node, l.write(identity+"/server.cfg", l.Nodes[identity], "identity = "+identity))
}

func (l *lab) startBroker() *fleettest.Process {
	broker := l.start("broker", "--config", l.brokerConfig().File())
	broker.AwaitOutput("the broker is listening")
	return broker
}

func (l *lab) startNode(identity string) *fleettest.Process {
	node := l.start("--config", l.nodeConfig(identity).File())
	l.awaitNode(identity)
	return node
}

func (l *lab) awaitNode(identity string) {
	fleettest.Eventually(l.t, identity+" is connected",
		func() bool { return l.mco("alice", "find", "-I", identity).Code == 0 })
}

func (l *lab) mco(user string, args ...string) fleettest.Result {
	return l.run("mco", append(args, "--config", l.userConfig(user).File())...)
}

// dial connects with a configuration's login, as whoever the test says.
func dial(t *testing.T, cfg *config.Config, who protocol.Claim) *bus.Link {
	link := pkitest.Must(
		bus.Dial(t.Context(),
			bus.Options{Endpoints: []bus.Endpoint{endpoint(cfg)}, Claim: who, Timeout: fleettest.Patience}),
	)
	t.Cleanup(link.Close)
	return link
}
