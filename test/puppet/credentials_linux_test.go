//go:build puppet

package puppet

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/base/version"
	"example.org/muster/internal/testkit/fleettest"
)

// addRepository gives apt the debs of `make guest-debs`, and a package with an agent.
func (h *host) addRepository() {
	h.t.Helper()
	for _, name := range []string{"muster-client.deb", "muster-daemon.deb"} {
		h.Copy(filepath.Join(fleettest.Root(h.t), "bin/guest", name), "/repository/"+name)
	}
	h.WriteFile("/tmp/deb/DEBIAN/control", "Package: mcollective-packaged-agent\nVersion: 1\nArchitecture: all\n"+
		"Maintainer: Muster <muster@example.org>\nDescription: An agent\n")
	h.writeAgent("/tmp/deb/usr/share/mcollective/plugins", "packaged")
	h.WriteFile("/etc/apt/sources.list", "deb [trusted=yes] file:/repository ./\n")
	h.Shell(`
rm /usr/bin/mco /usr/bin/mcod; cd /repository
chmod -R 755 /tmp/deb; dpkg-deb --build /tmp/deb agent.deb
for deb in *.deb; do
	dpkg-deb --field $deb
	printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $deb $(stat -c %s $deb) $(sha256sum <$deb | cut -d' ' -f1)
done >Packages
apt-get update`).Expect(0)
}

func TestAJoinTokenAndPackages(t *testing.T) {
	t.Parallel()
	h := newBareHost(t)
	h.addRepository()
	const admin = "/opt/muster/mco --config /admin/client.cfg "
	h.Shell("/opt/muster/mco init " + hostname + " --operator alice --dir /admin").Expect(0)

	const broker = "class { 'muster::broker': setup => Sensitive(file('/admin/broker.setup')), admins => ['alice'] }\n"
	h.converge(broker)
	h.expectActions("start muster-broker")

	node := func(token string) string {
		return broker + fmt.Sprintf(`
class { 'muster':
  middleware_hosts => '%s',
  join_token       => %s,
  version          => '%s-1',
  client           => true,
  yaml_fact_cron   => false,
}
muster::user { 'alice': certificate => '/admin/admin/operator.pem', private_key => '/admin/admin/operator.key' }
muster::plugin { 'packaged': package => true }
`, hostname, token, version.Release)
	}
	h.apply(node("Sensitive('muster1."+secretMark+"')")).Expect(changed+failed, "Muster_enrolment[server]", "token")
	h.expectActions()

	token := strings.TrimSpace(h.Shell(admin + "token create").Expect(0).Stdout)
	h.secrets = append(h.secrets, token[len(token)-20:])
	h.WriteFile("/tmp/token", token+"\n")
	manifest := node("Sensitive(file('/tmp/token'))")
	h.converge(manifest)
	h.expectActions("start mcod")
	h.awaitCall("alice", "ping")
	h.awaitCall("alice", "rpc", "packaged", "show", "--json")
	h.Run("grep", "-rqF", token, "/etc/muster", "/var/lib/muster", "/var/cache/puppet").Expect(1)

	// Bundles own this node's policies, so Puppet leaves a push alone.
	h.Shell(admin+"bundle push /admin/bundle --all").Expect(0, "Current: bundle 1")
	h.apply(manifest).Expect(unchanged)
	h.Run("mcod", "bundle", "status").Expect(0, "has bundle 1")
	h.Run("mcod", "doctor").Expect(0, "Problems: 0.")

	// Once Puppet owns them, neither the bundle's nor the token's policies apply.
	h.converge(strings.Replace(manifest, "client  ", "policy_owner => 'puppet', client", 1) +
		"muster::actionpolicy { 'shell': }")
	h.expectActions("reload mcod")
	fleettest.Eventually(t, "the bundle's policies no longer apply", func() bool {
		return strings.Contains(h.mco("alice", "rpc", "packaged", "show", "--json").Stdout, `"denied"`)
	})
}

func TestPuppetsCertificatesInACluster(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.makeCertificates()

	// The other two members run on this host too, on ports of their own.
	members := hostname + ":6222, " + hostname + ":6223, " + hostname + ":6224"
	for i := 1; i <= 2; i++ {
		file := fmt.Sprintf("/other%d/broker.cfg", i)
		h.WriteFile(file, fmt.Sprintf("identity = other%d\nstatedir = state\nbroker.port = %d\nbroker.cluster.port = %d\n"+
			"broker.cluster.members = %s\nplugin.x509.ssldir = %s\nplugin.x509.certname = %s\n"+
			"plugin.x509.callers = *.ops.example.test\n", i, 4222+i, 6222+i, members, ssldir, hostname))
		h.Start("mcod", "broker", "--config", file)
	}

	manifest := fmt.Sprintf(`
class { 'muster::broker':
  manage_packages     => false,
  puppet_certificates => true,
  callers             => ['*.ops.example.test'],
  cluster_members     => '%[2]s'.split(', '),
}
class { 'muster':
  manage_packages     => false,
  middleware_hosts    => ['%[1]s', '%[1]s:4223', '%[1]s:4224'],
  puppet_certificates => true,
  callers             => ['*.ops.example.test'],
  client              => true,
  site_policies       => [{ 'action' => 'allow', 'callers' => 'cert=alice.ops.example.test', 'actions' => '*' }],
}
muster::user { 'alice':
  certificate_content => file('/keys/alice.ops.example.test.pem'),
  private_key_content => Sensitive(file('/keys/alice.ops.example.test.key')),
}
`, hostname, members)
	h.converge(manifest)
	h.awaitCall("alice", "ping")
	fleettest.Eventually(t, "Puppet's broker is a member", func() bool {
		return strings.Contains(h.ReadFile("/run/units/muster-broker.log"), "the cluster's store is open")
	})
	h.awaitCall("alice", "rpc", "rpcutil", "ping", "--json", "-C", "muster::server")
	h.expectLines("/etc/muster/server.cfg", "facts.command.splay = 300", "plugin.x509.crl = "+ssldir+"/crl.pem")
	h.apply(manifest).Expect(unchanged)
	h.awaitCall("alice", "ping", "-F", "puppetversion=/^[78]/")
	h.Shell("runuser -u alice cat /etc/muster/credentials/broker/broker.key").Expect(1, "Permission denied")
}

func TestSSHKeysAreLearned(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.Shell(`mkdir -p /keys /etc/ssh
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
ssh-keygen -q -t ed25519 -N '' -f /keys/alice`).Expect(0)
	const manifest = `
$password = Sensitive('` + secretMark + ` with "quotes" # and more')
class { 'muster::broker': manage_packages => false, host => '127.0.0.1', middleware_password => $password }
class { 'muster': ` + plain + `
  client                          => true,
  middleware_password             => $password,
  middleware_ssl                  => false,
  securityprovider                => 'sshkey',
  sshkey_server_learn_public_keys => true,
  sshkey_server_send_key          => '/etc/ssh/ssh_host_ed25519_key.pub',
  policy_owner                    => 'bundles',
  bundle_pushers                  => ['sshkey=ops'],
}
muster::user { 'alice':
  callerid                 => 'ops',
  private_key              => '/keys/alice',
  sshkey_learn_public_keys => true,
  sshkey_enable_send_key   => true,
}
`
	h.apply(manifest, "--noop", "--catalog_cache_terminus=json", "--client_datadir=/tmp/data").
		Expect(unchanged, "write server.cfg", "(noop)")
	if h.Exists("/etc/muster") || h.Exists("/home/alice/.muster") {
		t.Error("a noop run made a directory")
	}
	// An agent gets its catalog as JSON, so this run applies the one that the last has stored.
	// Puppet gives no detailed exit status for that.
	h.apply("", "--catalog=/tmp/data/catalog/"+hostname+".json").Expect(0, "this login is shared")
	h.awaitCall("alice", "ping")
	h.Shell("cat /etc/muster/sshkey_pubkeys/ops_pub.pem /home/alice/.muster/sshkey_pubkeys/" + hostname + "_pub.pem").
		Expect(0)
	h.WriteFile("/bundle/policies/bundle.policy", "allow\tsshkey=ops\t*\t*\n")
	h.mco("alice", "bundle", "push", "/bundle", "--all").Expect(0, "Current: bundle 1")
	h.apply(manifest).Expect(unchanged)
}

// No middleware runs here. The files pass the check of mcod, which Puppet runs.
func TestMCollectivesConnectors(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.makeCertificates()
	h.Shell(`cd /keys; mkdir clients
for name in server clients/alice; do
	openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=x -keyout $(basename $name).key -out $name.pem
done`).Expect(0)
	const class = `
class { 'muster':
  manage_packages     => false,
  manage_service      => false,
  client              => true,
  middleware_password => Sensitive('` + secretMark + `'),
`
	const activeMQ = class + `
  connector          => 'activemq',
  middleware_hosts   => ['mq1.example.test', 'mq2.example.test'],
  middleware_ssl     => true,
  securityprovider   => 'ssl',
  ssl_ca_cert        => '/keys/ca.pem',
  ssl_server_public  => '/keys/server.pem',
  ssl_server_private => '/keys/server.key',
  ssl_client_certs   => '/keys/clients',
}
muster::user { 'alice': certificate => '/keys/clients/alice.pem', private_key => '/keys/alice.key' }
`
	h.apply(activeMQ).Expect(changed)
	h.expectLines("/etc/muster/server.cfg", "plugin.activemq.pool.2.port = 61614", "plugin.activemq.base64 = true",
		"plugin.activemq.pool.2.ssl.key = credentials/server/middleware.key", "plugin.activemq.pool.1.user = mcollective")
	h.expectLines("/home/alice/.muster/client.cfg", "plugin.ssl_client_public = credentials/user/alice.pem",
		"plugin.activemq.pool.2.ssl.key = credentials/user/alice.key")
	// No operator gets the key that signs the nodes' replies.
	h.Shell(`grep -rlF -e "$(sed -n 5p /keys/server.key)" /home/alice /etc/muster/credentials/client`).Expect(1)

	// A node reads its signing key only when it starts.
	h.Shell(`cp -r /etc/muster /etc/new; cd /etc/new/credentials/server
cp /keys/alice.key server.key; cp /keys/clients/alice.pem server.pem`).Expect(0)
	h.Run("mcod", "--check", "--config", "/etc/new/server.cfg", "--replaces", "/etc/muster/server.cfg").
		Expect(0, "A restart is needed for plugin.ssl_server_private.")

	// A key that does not load replaces nothing.
	h.WriteFile("/keys/server.key", "not a key")
	h.apply(activeMQ).Expect(failed, "Muster_config[server]", "the old ones stay")
	h.Run("mcod", "--check").Expect(0)

	h.Shell("cp /etc/muster/credentials/server/server.key /keys/server.key").Expect(0)
	h.converge(class + `
  connector                 => 'rabbitmq',
  middleware_hosts          => ['mq1.example.test', '[::1]'],
  middleware_multiple_ports => true,
  middleware_ssl_ports      => ['61613', 61623],
  middleware_ssl_ca         => '/keys/ca.pem',
  middleware_ssl_cert       => '/keys/server.pem',
  middleware_ssl_key        => '/keys/server.key',
  psk                       => ` + psk + `,
  collectives               => ['all', 'eu'],
  main_collective           => 'eu',
  server_logfile            => '/var/log/muster.log',
  rpcauditlogfile           => '/var/log/audit.log',
  site_policies             => [{ 'action' => 'allow', 'callers' => '*', 'actions' => 'ping' }],
  secret_stores             => {
    'conjur' => {
      'driver' => 'conjur', 'url' => 'https://127.0.0.1:8443', 'account' => 'site', 'login' => 'host/node',
      'api_key' => Sensitive('` + secretMark + `'),
    },
    'env'    => { 'driver' => 'env', 'allow' => ['A', 'B'] },
  },
}
muster::user { 'alice': middleware_ssl_cert => '/keys/clients/alice.pem', middleware_ssl_key => '/keys/alice.key' }`)
	h.Shell("cmp /keys/alice.key /home/alice/.muster/credentials/client/middleware.key").Expect(0)
	h.Shell(`grep -rlF -e "$(sed -n 5p /keys/server.key)" /home/alice`).Expect(1)
	h.expectLines("/etc/muster/server.cfg", "plugin.rabbitmq.vhost = /mcollective", "plugin.rabbitmq.pool.2.host = [::1]",
		"plugin.rabbitmq.pool.2.port = 61623", "collectives = all,eu", "main_collective = eu",
		"logfile = /var/log/muster.log", "plugin.rpcaudit.logfile = /var/log/audit.log",
		"plugin.sdb.conjur.api_key = "+secretMark, "plugin.sdb.env.allow = A,B")
	if h.Exists("/etc/muster/credentials/server/server.key") || strings.Contains(h.ReadFile("/etc/muster/client.cfg"), "sdb") {
		t.Error("a key that is no longer used remains, or mco has the node's secret stores")
	}

	h.converge(class + `
  connector        => 'redis',
  middleware_hosts => 'redis.example.test:6380',
  psk              => ` + psk + `,
  policy_groups    => { 'ops' => ['uid=0'] },
}`)
	h.expectLines("/etc/muster/server.cfg", "plugin.redis.host = redis.example.test", "plugin.redis.port = 6380")
	h.expectActions()
}
