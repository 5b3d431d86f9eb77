//go:build legacy

package legacy

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/legacy/stomp"
	"example.org/muster/internal/testkit/fleettest"
)

func TestActiveMQ(t *testing.T) {
	server, keys := startActiveMQ(t), makeKeys(t)
	pool := stompSettings("activemq", server.port)
	checkPing(t, server, "")

	t.Run("psk", func(t *testing.T) {
		// Nothing listens on the pool's first port.
		f := startFleet(t, "mcollective", stompSettings("activemq", freePort(t), server.port)+pskSettings+
			"plugin.activemq.base64 = yes\nplugin.activemq.heartbeat_interval = 30\n", "new", "old")
		f.checkBothClients(t)
		fleettest.Check(t, holds(read(filepath.Join(f.dir, "new1", "state", "audit.log")), `"via":"legacy activemq psk"`, `"action":"collective_info"`))

		t.Run("only targets run a broadcast", func(t *testing.T) {
			ours, _ := f.clients("direct_addressing = 0\n")
			expect(t, ours, words("rpc rpcutil get_fact fact=each-in-turn --batch 1 --batch-sleep 0 --json"), 0, f.named("12")...)
			expect(t, ours, words("rpc rpcutil get_fact fact=only-the-first --limit 1 --json"), 0, "new1")
			f.awaitNodes()
			if log := read(filepath.Join(f.dir, "new2", "state", "audit.log")); !strings.Contains(log, "each-in-turn") || strings.Contains(log, "only-the-first") {
				t.Errorf("new2's audit log:\n%s", log)
			}
		})
		t.Run("what the wire cannot carry is refused", func(t *testing.T) {
			expect(t, f.ours, words("rpc deploy plan app=a count=1 -I old1 --dry-run"), 1, "needs connector = nats")
			expect(t, f.ours, words("rpc deploy plan app=a count=1 noop=true -I old1"), 1, `"noop"`)
		})
		t.Run("a named node that is absent is down", func(t *testing.T) {
			expect(t, f.ours, words("rpc rpcutil ping -I old1 -I ghost --json"), 2, `"down"`, `"ok"`)
		})
		t.Run("another key is refused", func(t *testing.T) {
			_, theirs := f.clients("plugin.psk = another\n")
			expect(t, theirs, words("find"), 1)
			fleettest.Check(t, holds(read(f.nodes["new1"].log), "signature does not match"))
		})
		t.Run("restart", func(t *testing.T) {
			server.restart()
			f.awaitNodes()
			expect(t, f.theirs, words("find -F role=web"), 0, "new1", "old1")
		})
	})
	t.Run("ssl", func(t *testing.T) { startFleet(t, "signed", pool+sslSettings(keys), "new", "old").checkBothClients(t) })

	t.Run("plugins", func(t *testing.T) { checkSitePlugins(t, pool+pskSettings) })
	t.Run("yaml and one topic", func(t *testing.T) {
		f := startFleet(t, "texts", pool+sslSettings(keys)+"plugin.ssl_serializer = yaml\nplugin.activemq.agents_multiplex = 1\ndirect_addressing = 0\n", "new", "old")
		for _, mco := range []func(...string) outcome{f.ours, f.theirs} {
			expect(t, mco, append(words("rpc deploy plan app=café count=2 -S"), "fact('role').value=/^w/"), 0, "new1", "old1", "café x4 nil on web")
		}
	})
	t.Run("subcollectives and registration", func(t *testing.T) {
		f := startFleet(t, "all", pool+pskSettings, "old")
		f.add("new1", "collectives = all,eu\nregistration = meta\nregisterinterval = 1\n")
		f.add("new2", "registerinterval = 1\n")
		f.awaitNodes()
		ours, theirs := f.clients("collectives = all,eu\n")
		for _, mco := range []func(...string) outcome{ours, theirs} {
			eventually(t, patience, func() error {
				if got := mco(words("find -T eu")...); got.stdout != "new1\n" {
					return fmt.Errorf("in eu: %v", got)
				}
				return nil
			})
		}
		eventually(t, patience, func() error {
			return holds(read(filepath.Join(f.dir, "old1", "heard-new1"))+read(filepath.Join(f.dir, "old1", "heard-new2")),
				`"cpus"=>"4"`, `:collectives=>["all", "eu"]`, `["lazy", "rpcutil", "shelf", "shell", "stock", "discovery"]`)
		})
	})
}

func TestRabbitMQ(t *testing.T) {
	keys := makeKeys(t)
	server := startRabbitMQ(t, keys, "mcollective", "signed")
	checkPing(t, server, "/mcollective")

	t.Run("psk", func(t *testing.T) {
		f := startFleet(t, "mcollective", stompSettings("rabbitmq", server.port)+pskSettings+"plugin.rabbitmq.heartbeat_interval = 30\n", "new", "old")
		f.checkBothClients(t)
		t.Run("a wrong password", func(t *testing.T) {
			ours, _ := f.clients("plugin.rabbitmq.pool.1.password = wrong\n")
			expect(t, ours, words("ping"), 1, "Access refused")
		})
		t.Run("restart", func(t *testing.T) {
			server.restart()
			f.awaitNodes()
			expect(t, f.theirs, words("find -F role=web"), 0, "new1", "old1")
		})
	})
	t.Run("ssl over TLS", func(t *testing.T) {
		tls := fmt.Sprintf("%[1]s = 1\n%[1]s.ca = %[2]s/ca.pem\n%[1]s.cert = %[2]s/peer.pem\n%[1]s.key = %[2]s/peer.key\n", "plugin.rabbitmq.pool.1.ssl", keys)
		f := startFleet(t, "signed", stompSettings("rabbitmq", server.tlsPort)+tls+sslSettings(keys)+"plugin.rabbitmq.use_reply_exchange = 1\n", "new", "old")
		f.checkBothClients(t)
		t.Run("no fallback to unverified TLS", func(t *testing.T) {
			ours, _ := f.clients("plugin.rabbitmq.pool.1.ssl.fallback = 1\nplugin.rabbitmq.pool.1.ssl.ca = " + keys + "/stranger.pem\n")
			expect(t, ours, words("ping"), 1, "unknown authority", "TLS is always verified")
		})
	})
}

// checkPing expects a STOMP server to answer the ping with which a node tries a firewall's rules.
func checkPing(t *testing.T, server *middleware, vhost string) {
	eventually(t, patience, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), commandPatience)
		defer cancel()
		conn, err := stomp.Dial(ctx, stomp.Options{
			Address: "127.0.0.1:" + server.port, Login: "mcollective", Passcode: "test:only", VirtualHost: vhost,
		})
		if err != nil {
			return err
		}
		return errors.Join(conn.Ping(ctx), conn.Ping(ctx), conn.Close())
	})
}

func TestRedis(t *testing.T) {
	server := startRedis(t)
	pool := redisSettings(server) + "registration = redis\nregisterinterval = 1\n"
	for scheme, security := range map[string]string{"psk": pskSettings, "ssl": sslSettings(makeKeys(t))} {
		t.Run(scheme, func(t *testing.T) {
			f := startFleet(t, scheme, pool+security, "new")
			f.checkCommands(t, f.ours, append(everyKindOfFilter(), filtersThatRubyMisreads()...))
			server.restart()
			f.awaitNodes()
			redis := func(command string) string {
				return run(nil, words("redis-cli -h 127.0.0.1 -n 1 -p "+server.port+" "+command)...).stdout
			}
			eventually(t, patience, func() error {
				return holds(redis("ZRANGE mcollective::class::role::db 0 -1")+redis("HGET mcollective::facts::new2 cpus"), "new2\n32\n")
			})
		})
	}
}
